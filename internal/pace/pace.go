// Package pace keeps a burst of small changes from running a pass over the
// whole fleet back to back, which would take a processor from fencing.
package pace

import (
	"sync"
	"time"
)

// Calls returns a function that passes its key on to call: at once, unless that
// was done less than a gap ago, and then once at the end of the gap. So the last
// change is never lost, and a lone one never waits.
func Calls(gap func() time.Duration, call func(key string)) func(key string) {
	p := &pacer{gap: gap, call: call, owed: map[string]bool{}}
	return p.ask
}

type pacer struct {
	gap  func() time.Duration
	call func(key string)

	mu sync.Mutex
	// owed has the keys whose gap is running, and says whether they have been asked for within it.
	owed map[string]bool
}

func (p *pacer) ask(key string) {
	p.mu.Lock()
	_, running := p.owed[key]
	p.owed[key] = running
	p.mu.Unlock()
	if !running {
		p.begin(key)
	}
}

func (p *pacer) begin(key string) {
	p.call(key)
	time.AfterFunc(p.gap(), func() { p.end(key) })
}

func (p *pacer) end(key string) {
	p.mu.Lock()
	owed := p.owed[key]
	if p.owed[key] = false; !owed {
		delete(p.owed, key)
	}
	p.mu.Unlock()
	if owed {
		p.begin(key)
	}
}
