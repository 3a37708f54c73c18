package bmc

import (
	"context"
	"slices"
	"sync"
)

// query matches a status query among the pauses. It is never logged.
const query Action = "status"

// Pause holds one request, unanswered, so that a test can act at that very moment.
type Pause struct {
	action  Action
	after   bool
	reached chan struct{}
	ended   chan struct{}
	once    sync.Once
	dropped bool
}

// PauseBefore holds the next such command once it is logged, before it takes effect.
func (m *Machine) PauseBefore(action Action) *Pause { return m.pause(action, false) }

// PauseAfter holds the reply to the next such command, which has taken effect.
func (m *Machine) PauseAfter(action Action) *Pause { return m.pause(action, true) }

// PauseStatus holds the next query of the power state, before the state is read.
func (m *Machine) PauseStatus() *Pause { return m.pause(query, false) }

// Reached is closed when the command has arrived.
func (p *Pause) Reached() <-chan struct{} { return p.reached }

// Resume lets the command go on, even if its sender has died.
func (p *Pause) Resume() { p.once.Do(func() { close(p.ended) }) }

// Drop makes a command held by PauseBefore fail with no effect.
func (p *Pause) Drop() {
	p.once.Do(func() {
		p.dropped = true
		close(p.ended)
	})
}

func (m *Machine) pause(action Action, after bool) *Pause {
	p := &Pause{action: action, after: after, reached: make(chan struct{}), ended: make(chan struct{})}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pauses = append(m.pauses, p)
	return p
}

// wait blocks on the first matching pause, and reports whether the command goes on.
func (m *Machine) wait(ctx context.Context, action Action, after bool) bool {
	m.mu.Lock()
	i := slices.IndexFunc(m.pauses, func(p *Pause) bool { return p.action == action && p.after == after })
	if i < 0 {
		m.mu.Unlock()
		return true
	}
	p := m.pauses[i]
	m.pauses = slices.Delete(m.pauses, i, i+1)
	m.mu.Unlock()

	close(p.reached)
	select {
	case <-p.ended:
		return !p.dropped
	case <-ctx.Done():
		return false
	}
}
