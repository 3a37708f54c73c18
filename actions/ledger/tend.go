package ledger

import (
	"context"
	"time"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
)

const (
	// tendInterval is the longest pause between two calls of Tend.
	tendInterval = time.Second
	// idlePoll is the pause between two reads while no hold is known. It can be
	// long because a write that overlooks a new hold meets a conflict.
	idlePoll = 10 * time.Second
)

// Tend does the work that no call prompts. It calls OnChange when a shield or a
// hold has ended, learns of holds that came or went, drops those that are past
// their deadline, repairs a damaged document and follows caches that are Behind.
// Otherwise it writes nothing.
// Call it again after the pause that it returns, also with an error.
func (l *Ledger) Tend(ctx context.Context, now time.Time) (pause time.Duration, err error) {
	if err := l.checkDeposed(); err != nil {
		return tendInterval, err
	}
	holds := l.addons.Load().holds()
	l.mu.Lock()
	previous, sound := l.tended, l.sound
	due := len(holds) > 0 || now.Sub(l.polled).Abs() >= idlePoll
	if l.tended = now; due {
		l.polled = now
	}
	l.mu.Unlock()

	pause, ended := tendInterval, false
	note := func(deadline time.Time) {
		if deadline.After(now) {
			pause = min(pause, deadline.Sub(now))
		} else if deadline.After(previous) {
			ended = true
		}
	}
	for _, c := range l.view.Load().all {
		note(c.Shield)
	}
	for _, h := range holds {
		note(h.Until)
	}
	if ended {
		l.opts.OnChange()
	}
	if err := l.catchUp(ctx); err != nil || !due {
		return pause, err
	}

	// This read is outside the turn, so that a slow one keeps no claim waiting.
	_, version, err := l.opts.Backend.Load(ctx)
	if err == nil && version != sound {
		err = l.submit(ctx, reread, disruption.Request{}).err
	}
	if addons := l.addons.Load(); err == nil && addons.unexpired(now) != addons {
		err = l.submit(ctx, expire, disruption.Request{Claim: disruption.Claim{Since: now}}).err
	}
	return pause, err
}
