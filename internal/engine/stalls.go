package engine

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// stallLimit is how long a machine's passes may fail before that needs a person.
const stallLimit = 30 * time.Second

// Stall is a machine whose every pass has failed for some time, as when an
// admission webhook refuses our writes. Its object cannot be made to say so.
type Stall struct {
	Workflow, Key string
	Since         time.Time
	// Error is that of the latest pass.
	Error string
}

type stalls struct {
	mu    sync.Mutex
	byKey map[string]Stall
}

func (s *stalls) note(key string, err error, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey == nil {
		s.byKey = map[string]Stall{}
	}
	if earlier, failing := s.byKey[key]; failing {
		now = earlier.Since
	}
	s.byKey[key] = Stall{Key: key, Since: now, Error: err.Error()}
}

func (s *stalls) clear(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byKey, key)
}

func (s *stalls) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byKey = nil
}

// Stalled lists this term's stalled machines by key.
func (l *Loop[D, O, E]) Stalled(now time.Time) (found []Stall) {
	l.stalls.mu.Lock()
	defer l.stalls.mu.Unlock()
	for _, stall := range l.stalls.byKey {
		if now.Sub(stall.Since) >= stallLimit {
			stall.Workflow = l.Journal.Machine.Name
			found = append(found, stall)
		}
	}
	slices.SortFunc(found, func(a, b Stall) int { return strings.Compare(a.Key, b.Key) })
	return found
}
