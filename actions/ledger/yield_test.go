package ledger

import (
	"errors"
	"testing"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
)

func yielding(node string) disruption.Claim {
	c := claim(node)
	c.Yields = true
	return c
}

func nextStep(node string) disruption.Claim {
	c := claim(node)
	c.Holder, c.UID = "ns/next", "uid-next"
	return c
}

func TestR8AYieldingClaimGivesWayOnlyToFencingOfItsOwnNode(t *testing.T) {
	c := &cluster{t: t, policy: budget(1)}
	l, next, update := c.open("one"), disruption.Request{Claim: nextStep("a")}, disruption.Request{Claim: nextStep("a")}
	update.Claim.Kind = disruption.Updates
	c.grant(l, "a")
	equal(t, "before it yields", l.Check(next).Reason, disruption.ReasonNodeClaimed)

	must(t, l.Restore(t.Context(), yielding("a")))
	equal(t, "wake-ups", c.changes.Load(), 1)
	equal(t, "stored", c.stored()[0], yielding("a"))
	equal(t, "another node", l.Check(ask("b")).Reason, disruption.ReasonBudgetExhausted)
	equal(t, "an update", l.Check(update).Reason, disruption.ReasonNodeClaimed)
	c.policy.Fencing.Pause = &disruption.Pause{}
	equal(t, "under a pause", l.Check(next).Reason, disruption.ReasonPaused)
	c.policy.Fencing.Pause = nil

	must(t, l.Restore(t.Context(), claim("a")))
	equal(t, "once it has stopped yielding", l.Check(next).Reason, disruption.ReasonNodeClaimed)
	must(t, l.Restore(t.Context(), yielding("a")))
	refusal, err := l.Acquire(t.Context(), next)
	must(t, err)
	equal(t, "refusal", refusal, nil)
	for _, displaced := range []disruption.Claim{yielding("a"), claim("a")} {
		equal(t, "the node has another holder", errors.Is(l.Restore(t.Context(), displaced), ErrClaimed), true)
	}
	must(t, l.Release(t.Context(), "a", claim("a").UID))
	equal(t, "stored", c.stored()[0], next.Claim)
}

func TestR8InARebuildTheClaimThatDoesNotYieldWins(t *testing.T) {
	for _, records := range [][]disruption.Claim{{yielding("a"), nextStep("a")}, {nextStep("a"), yielding("a")}} {
		records[1].Since = records[1].Since.AddDate(2000, 0, 0)
		c := &cluster{t: t, records: records}
		c.open("one")
		equal(t, "holder", c.stored()[0].UID, "uid-next")
	}
}
