package footprint

import (
	"context"
	"log/slog"
	"time"
)

// rest is how long a process must have been without work to count as idle.
const rest = 3 * time.Second

// Diet sheds memory whenever the process has come to rest, and at no other time.
type Diet struct {
	busy chan struct{}
	shed func() error
}

// NewDiet returns a Diet that takes the start for work.
func NewDiet() *Diet { return &Diet{busy: make(chan struct{}, 1), shed: Shed} }

// Busy notes that the process is at work. It never blocks.
func (d *Diet) Busy() {
	select {
	case d.busy <- struct{}{}:
	default:
	}
}

// Run lasts until ctx ends.
func (d *Diet) Run(ctx context.Context, log *slog.Logger) {
	rested := time.NewTimer(rest)
	defer rested.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.busy:
			rested.Reset(rest)
		case <-rested.C:
			if err := d.shed(); err != nil {
				log.Debug("keeping memory that is no longer needed", "error", err)
			}
		}
	}
}
