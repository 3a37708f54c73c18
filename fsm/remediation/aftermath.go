package remediation

import (
	"time"

	"node-orchestrator.dev/orchestrator/fsm"
)

// This file holds a run that is over. Its outcome is final: a later
// interruption or a deleted Node does not rewrite it.

const (
	// stirWait is how long a kubelet that has started anew may renew its Lease before it reports its boot ID.
	stirWait = 30 * time.Second
	// LookPeriod is a kubelet's time between renewals. A node that still looks
	// Ready in its old boot is looked at that often, for lookLimit.
	LookPeriod = 10 * time.Second
	lookLimit  = 10 * time.Minute
)

// SurvivedMessage is what a person is told of a node that has outlived its release.
const SurvivedMessage = "the node is still running in the boot that was fenced, so its workloads may have run twice"

func (t *turn) atRest() step {
	watchful := t.Watchful() && !t.nodeGone() && !t.rebooted()
	switch a := &t.Aftermath; {
	case !watchful:
	case a.Stirred && t.Wait.Remaining(t.now) > 0:
		if t.Wait.At.Equal(t.record.Data.Wait.At) {
			return step{Wake: t.Wait.At}
		}
		return t.conclude("") // The clock was set back.
	case t.facts.Renewal == "":
	case a.Stirred, !a.WasReady:
		// Only its kubelet can have made it Ready again, and did so with the old boot ID.
		a.Survived = true
		return t.conclude(SurvivedMessage)
	default:
		a.Stirred, t.Heartbeat, t.Wait = true, t.facts.Renewal, fsm.After(t.now, stirWait)
		return t.conclude("the node has renewed its Lease since, and has yet to report a new boot")
	}
	if t.facts.Deleting {
		return t.do(cleanUp, Effect{Kind: Untaint}, "the remediation is being deleted; removing its taints")
	}
	if watchful && (t.facts.NodeReady || t.Aftermath.Stirred) && t.now.Sub(t.Aftermath.Released).Abs() < lookLimit {
		return step{Wake: t.now.Add(LookPeriod)}
	}
	return step{}
}
