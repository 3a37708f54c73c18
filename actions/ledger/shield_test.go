package ledger

import (
	"errors"
	"testing"
	"time"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
)

var (
	noon     = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	deadline = noon.Add(10 * time.Minute)
)

func update(node string, shield time.Time) disruption.Claim {
	return disruption.Claim{Node: node, Kind: disruption.Updates, Holder: node, UID: "node-" + node, Since: noon, Shield: shield}
}

// verdict asks for a claim at now, and returns the reason of a refusal.
func (c *cluster) verdict(l *Ledger, claim disruption.Claim, now time.Time) string {
	c.t.Helper()
	claim.Since = now
	refusal, err := l.Acquire(c.t.Context(), disruption.Request{Claim: claim})
	must(c.t, err)
	return reasonOf(refusal)
}

func reasonOf(refusal *disruption.Refusal) string {
	if refusal == nil {
		return ""
	}
	return refusal.Reason
}

func (c *cluster) tend(l *Ledger, now time.Time) time.Duration {
	c.t.Helper()
	pause, err := l.Tend(c.t.Context(), now)
	must(c.t, err)
	return pause
}

func TestRule14FencingDisplacesAnUpdateAtItsDeadline(t *testing.T) {
	c := &cluster{t: t}
	equal(t, "update", c.verdict(c.open("one"), update("a", deadline), noon), "")
	l := c.open("two")
	equal(t, "early fence", c.verdict(l, claim("a"), deadline.Add(-1)), disruption.ReasonNodeRebooting)
	equal(t, "pause", c.tend(l, deadline.Add(-time.Millisecond)), time.Millisecond)
	equal(t, "changes before the deadline", c.changes.Load(), 0)
	c.tend(l, deadline)
	c.tend(l, deadline.Add(time.Second))
	equal(t, "changes at the deadline", c.changes.Load(), 1)

	equal(t, "fence", c.verdict(l, claim("a"), deadline), "")
	equal(t, "changes", c.changes.Load(), 2)
	equal(t, "the update's claims", len(l.HeldBy(disruption.Updates, "a")), 0)
	equal(t, "restore", errors.Is(l.Restore(t.Context(), update("a", deadline)), ErrClaimed), true)
	must(t, l.Release(t.Context(), "a", "node-a"))
	equal(t, "stored", c.stored()[0].Kind, disruption.Fencing)
}

func TestRule14TheHolderMovesItsShield(t *testing.T) {
	c := &cluster{t: t}
	l := c.open("one")
	for range 2 {
		r := disruption.Request{Claim: update("a", time.Time{}), Pool: &disruption.Pool{Name: "web", MaxUnavailable: 1}}
		refusal, err := l.Acquire(t.Context(), r)
		must(t, err)
		equal(t, "refusal", refusal, nil)
	}
	equal(t, "shield", c.verdict(l, update("a", deadline), noon.Add(time.Minute)), "")
	must(t, l.Restore(t.Context(), update("a", deadline.In(time.FixedZone("east", 3600)))))
	want := update("a", deadline)
	want.Pool = "web"
	equal(t, "stored", c.stored()[0], want)
	equal(t, "writes", c.writes, 3)

	must(t, l.Restore(t.Context(), update("a", time.Time{})))
	equal(t, "stored shield", c.stored()[0].Shield.IsZero(), true)
	equal(t, "changes", c.changes.Load(), 1)
	c.policy = budget(0)
	equal(t, "judged afresh", c.verdict(l, update("a", deadline), noon), disruption.ReasonBudgetExhausted)
	equal(t, "writes", c.writes, 4)
}

func TestRule14FencingWinsARestoreAndARebuild(t *testing.T) {
	c := &cluster{t: t}
	l := c.open("one")
	must(t, l.Restore(t.Context(), update("a", deadline)))
	must(t, l.Restore(t.Context(), claim("a")))
	equal(t, "restored", c.stored()[0], claim("a"))
	equal(t, "changes", c.changes.Load(), 1)

	later := claim("b")
	later.Since = deadline
	c.records = []disruption.Claim{update("a", deadline), update("b", deadline), later}
	c.open("two")
	equal(t, "stored against a record", c.stored()[0], claim("a"))
	equal(t, "record against a record", c.stored()[1], later)
}

func TestRule14AShieldOutlivesALeaderThatDidNotCommitIt(t *testing.T) {
	c := &cluster{t: t, records: []disruption.Claim{update("a", time.Time{})}}
	equal(t, "shield", c.verdict(c.open("one"), update("a", deadline), noon), "")
	equal(t, "fence", c.verdict(c.open("two"), claim("a"), noon), disruption.ReasonNodeRebooting)
}

func TestRule14AnUncertainReplacementIsWrittenOver(t *testing.T) {
	for name, replacement := range map[string]disruption.Claim{"fence": claim("a"), "shield": update("a", deadline)} {
		t.Run(name, func(t *testing.T) {
			c := &cluster{t: t, records: []disruption.Claim{update("a", time.Time{})}}
			l := c.open("one")
			c.intercept = loseReply
			_, err := l.Acquire(t.Context(), disruption.Request{Claim: replacement})
			equal(t, "error", errors.Is(err, errNetwork), true)
			c.intercept = nil
			must(t, l.Restore(t.Context(), update("a", time.Time{})))
			equal(t, "stored", c.stored()[0], update("a", time.Time{}))
		})
	}
}
