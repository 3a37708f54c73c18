package remediation

import (
	"time"

	"node-orchestrator.dev/orchestrator/fsm"
)

// This file weighs the evidence that a node is off, and releases its workloads.

// afterConfirming takes a reading of the power state, with or without a watch on the Lease.
func (t *turn) afterConfirming() step {
	code := t.result.Code
	off := code == CodeOff || code == CodeLeaseFresh
	if off || code == CodeLeaseUnread {
		t.noteOff()
	} else if code == CodeOn {
		t.Unwatched = max(0, t.Unwatched-t.record.Effect.Patience)
	}
	if why := t.interruption(); why != (Obstacle{}) {
		return t.giveUp(why)
	}
	switch {
	case code == CodeAlive:
		return t.giveUp(Obstacle{ReasonWrongDevice, "the device reports off while the node keeps renewing its Lease; " +
			t.device() + " may control another machine"})
	case t.result.Inherited || t.now.Sub(t.result.At) > evidenceLife:
		// Only what this leader has just seen for itself counts.
		return t.findOut()
	case code == CodeLeaseFresh:
		return t.do(watchLease, Effect{Kind: WatchLease, Renewal: t.result.Detail},
			"the device reports off, but the node renewed its Lease a moment ago; making sure that it has stopped")
	case off:
		t.Fenced = true
		return t.releaseWorkloads(0, "the machine is off")
	case t.SeenOff && code == CodeOn:
		// Cutting the power again would be a second cycle, and releasing would be unsafe.
		return t.giveUp(Obstacle{reasonPoweredOn, "something else powered the machine on before its workloads were released"})
	case t.SeenOff || t.result.Outcome == fsm.NotRun:
		return t.do(confirm, Effect{Kind: ConfirmOff, Delay: t.setback()}, "cannot tell whether the machine is off: "+t.trouble())
	case t.Last == fsm.OK && code == CodeOn:
		t.LastDetail = "the device accepted the command and still reports on"
	case t.Last == fsm.OK:
		t.LastDetail = "the device accepted the command, and its state cannot be read: " + t.trouble()
	}
	return t.attemptFailed()
}

// noteOff records that the device was seen off, from which on we owe it power.
func (t *turn) noteOff() {
	t.SeenOff, t.Wait = true, fsm.Deadline{}
	if t.Plan.Restore {
		t.Power = Owed
	}
}

func (t *turn) releaseWorkloads(delay time.Duration, evidence string) step {
	if !t.SeenOff && t.Plan.Command == Reboot && t.rebooted() {
		return t.nodeIsBack()
	}
	return t.do(release, Effect{Kind: Release, Delay: delay}, evidence+"; releasing the node's workloads")
}

func (t *turn) afterRelease() step {
	why := t.interruption()
	switch {
	case t.result.Code == CodeNodeBack:
		return t.nodeIsBack()
	case t.result.Outcome == fsm.OK:
		t.Success, t.Setbacks = "the node was fenced and its workloads were released", 0
		t.Wait = fsm.After(t.now, evictionWait)
		return t.awaitEviction()
	case why != Obstacle{}:
		return t.giveUp(why)
	case t.SeenOff:
		// Time has passed, or the leader has changed: the evidence is gathered anew.
		return t.do(confirm, Effect{Kind: ConfirmOff, Delay: t.setback()},
			"the release did not finish ("+t.trouble()+"); checking that the machine is still off")
	}
	return t.releaseWorkloads(t.setback(), "the release did not finish ("+t.trouble()+")")
}

// awaitEviction keeps an out-of-service node off until its pods have gone: a
// kubelet that came back first would restart them while their volumes detach.
func (t *turn) awaitEviction() step {
	left := t.Wait.Remaining(t.now)
	if !t.Plan.OutOfService || !t.Plan.Restore || !t.SeenOff || left == 0 || t.interruption() != (Obstacle{}) {
		return t.restore()
	}
	return t.do(evict, Effect{Kind: AwaitEviction, Patience: left}, "the node is out of service; keeping it off until its pods have gone")
}

func (t *turn) afterEviction() step {
	if t.result.Outcome == fsm.Unknown {
		return t.awaitEviction() // The watch was cut short, and its deadline still stands.
	}
	return t.restore()
}
