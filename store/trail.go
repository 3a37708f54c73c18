package store

import (
	"context"
	"log/slog"
	"reflect"
	"strings"
)

// logEntry writes a new entry of the history to the log, with the entry's own
// time and the names that it has in JSON, so that the two cannot drift apart.
func (s *Store) logEntry(t *Transition) {
	ctx := context.Background()
	if !s.trail.Enabled(ctx, slog.LevelInfo) {
		return
	}
	line := slog.NewRecord(t.Time, slog.LevelInfo, "transition", 0)
	for field, value := range reflect.ValueOf(*t).Fields() {
		if name, _, optional := strings.Cut(field.Tag.Get("json"), ","); name != slog.TimeKey && (!optional || !value.IsZero()) {
			line.AddAttrs(slog.Any(name, value.Interface()))
		}
	}
	_ = s.trail.Handle(ctx, line) // A log that fails has nowhere to say so.
}
