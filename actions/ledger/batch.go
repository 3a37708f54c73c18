package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
)

var (
	errFull      = errors.New("the ledger is full: a ConfigMap holds at most 1 MiB, so other claims must be released first")
	errAbandoned = errors.New("the write to the ledger was abandoned")
)

type verb int

const (
	acquire verb = iota
	restore
	release
	// reread looks at a document that somebody else has written.
	reread
	// expire drops the holds that have ended by the request's Since.
	expire
)

type call struct {
	verb    verb
	request disruption.Request
	done    chan result
}

type result struct {
	refusal *disruption.Refusal
	err     error
}

// submit queues a call. Whichever caller gets the turn writes for the whole
// queue, so a lone caller never waits and a crowd shares a write.
func (l *Ledger) submit(ctx context.Context, v verb, r disruption.Request) result {
	if err := ctx.Err(); err != nil {
		return result{err: err}
	}
	c := &call{verb: v, request: r, done: make(chan result, 1)}
	l.mu.Lock()
	l.queue = append(l.queue, c)
	l.mu.Unlock()

	select {
	case res := <-c.done:
		return res
	case <-ctx.Done():
		l.mu.Lock()
		defer l.mu.Unlock()
		l.queue = slices.DeleteFunc(l.queue, func(other *call) bool { return other == c })
		return result{err: ctx.Err()}
	case l.turn <- struct{}{}:
		if l.takeTurn(ctx, c) {
			l.opts.OnChange()
		}
		return <-c.done
	}
}

func (l *Ledger) takeTurn(ctx context.Context, own *call) (changed bool) {
	defer func() { <-l.turn }()
	if len(own.done) > 0 {
		return false // the previous turn served it
	}
	l.mu.Lock()
	b := &batch{calls: l.queue, results: make([]result, len(l.queue))}
	l.queue = nil
	l.mu.Unlock()

	err := errAbandoned // stands if the Backend panics
	defer func() {
		for i, c := range b.calls {
			// A refusal fails with its batch too: it may rest on a grant that
			// did not happen, and then no release would ever wake the waiter.
			if err != nil {
				b.results[i] = result{err: err}
			}
			c.done <- b.results[i]
		}
	}()
	err = l.commit(ctx, b)
	return b.changed
}

type batch struct {
	calls   []*call
	results []result
	// changed says that OnChange is due.
	changed bool
}

func (l *Ledger) commit(ctx context.Context, b *batch) error {
	if err := l.checkDeposed(); err != nil {
		return err
	}
	stale := slices.ContainsFunc(b.calls, func(c *call) bool { return c.verb == reread })
	for range maxAttempts {
		if !stale {
			if err := l.attempt(ctx, b); !errors.Is(err, ErrConflict) {
				return err
			}
		}
		stale = false
		recovered, err := l.resync(ctx)
		if b.changed = b.changed || recovered; err != nil {
			return err
		}
	}
	return ErrConflict
}

func (l *Ledger) attempt(ctx context.Context, b *batch) error {
	policy, fleet, err := l.liveRules(ctx, b)
	if err != nil {
		return err
	}
	before := l.addons.Load()
	addons := before
	for _, c := range b.calls {
		if c.verb == expire {
			addons = addons.unexpired(c.request.Claim.Since)
		}
	}
	for _, full := range []bool{false, true} {
		p := b.plan(l.view.Load(), policy, fleet, full)
		if !p.write && !l.damaged && addons == before {
			return nil
		}
		doc, err := l.encode(p.next, addons)
		if err != nil {
			return err
		}
		if p.grants && len(doc) > grantLimit {
			continue
		}
		l.view.Store(p.meanwhile.indexed())
		b.changed = b.changed || p.frees
		return l.save(ctx, doc, p.next, addons)
	}
	return errFull
}

// plan is what a batch makes of a view.
type plan struct {
	// next is what to store. meanwhile is what we know until that is
	// confirmed, and so also after a failure.
	next                 map[string]disruption.Claim
	meanwhile            *view
	write, grants, frees bool
}

func (b *batch) plan(v *view, policy disruption.Policy, fleet disruption.Fleet, full bool) plan {
	p := plan{next: maps.Clone(v.held), meanwhile: v.draft(), write: len(v.unsaved) > 0}
	// Releases make room and restored claims use it up, so grants come last.
	for _, pass := range []verb{release, restore, acquire} {
		for i, c := range b.calls {
			switch {
			case c.verb != pass:
			case pass == release:
				p.release(idOf(c.request.Claim))
			case pass == restore:
				b.results[i] = result{err: p.restore(c.request.Claim)}
			default:
				b.results[i] = p.acquire(c.request, policy, fleet, full)
			}
		}
	}
	return p
}

func (p *plan) release(id claimID) {
	v := p.meanwhile
	p.write = p.write || v.mayHold(id)
	if v.holds(id) {
		v.doubtful[id] = v.held[id.node]
		delete(v.held, id.node)
		delete(v.unsaved, id.node)
		delete(p.next, id.node)
		p.frees = true
	}
}

func (p *plan) restore(c disruption.Claim) error {
	other, taken := p.next[c.Node]
	switch {
	case !taken:
	case other.UID == c.UID:
		if c = renewed(other, c); same(c, other) {
			return nil
		}
	case !c.Displaces(other):
		return fmt.Errorf("%w: %s has a %s claim on %s", ErrClaimed, other.Holder, other.Kind, c.Node)
	}
	p.meanwhile.adopt(c)
	p.put(c)
	return nil
}

func (p *plan) put(c disruption.Claim) {
	if other, taken := p.next[c.Node]; taken && (other.UID != c.UID || c.Shield.Before(other.Shield) || c.Yields && !other.Yields) {
		p.frees = true
	}
	p.next[c.Node], p.write = c, true
}

func (p *plan) acquire(r disruption.Request, policy disruption.Policy, fleet disruption.Fleet, full bool) result {
	if refusal := disruption.Judge(p.next, r, policy, fleet); refusal != nil {
		return result{refusal: refusal}
	}
	c := r.Claim
	switch other := p.next[c.Node]; {
	case other.UID == c.UID:
		if c = renewed(other, c); same(c, other) {
			return result{}
		}
	case full:
		return result{err: errFull}
	default:
		p.meanwhile.doubtful[idOf(c)], p.grants = c, true
	}
	if _, replaced := p.meanwhile.held[c.Node]; replaced {
		// The old claim stands until the write is confirmed, but the store may lack it from now on.
		p.meanwhile.unsaved[c.Node] = true
	}
	p.put(c)
	return result{}
}

func (l *Ledger) encode(held map[string]disruption.Claim, addons *addonPart) ([]byte, error) {
	part, err := addons.encode()
	if err != nil {
		return nil, err
	}
	return document{Epoch: l.epoch, Owner: l.opts.Owner, Serial: l.sent + 1, Addons: part}.encode(held)
}

// save writes doc, which encode has just made from held and addons.
func (l *Ledger) save(ctx context.Context, doc []byte, held map[string]disruption.Claim, addons *addonPart) error {
	if err := l.opts.Leading(); err != nil {
		return err
	}
	l.sent++
	version, err := l.opts.Backend.Save(ctx, doc, l.version)
	if err != nil {
		return err
	}
	l.confirm(version, l.sent, held)
	l.damaged = false
	l.addons.Store(addons)
	l.view.Store(settled(held).indexed())
	return nil
}

// confirm notes that version bears our write with that serial.
func (l *Ledger) confirm(version string, serial uint64, stored map[string]disruption.Claim) {
	l.version, l.confirmed, l.stored = version, serial, stored
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sound = version
}
