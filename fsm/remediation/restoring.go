package remediation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"node-orchestrator.dev/orchestrator/fsm"
)

// This file ends a run. Success and every kind of failure pass through restore.

func (t *turn) restore() step {
	t.Obstacle = Obstacle{}
	if t.Volumes.Waiting {
		return t.endEviction("the release did not finish")
	}
	if t.Volumes.Tainted {
		return t.do(lift, Effect{Kind: LiftTaint}, "lifting the taint that detaches volumes")
	}
	if t.Indebted() && t.excused() {
		t.Power = Forgiven
		t.Stuck = "an operator cancelled the power-on"
		if t.nodeGone() {
			t.Stuck = "its Node was deleted, and the address may have been reused"
			t.Orphaned = !t.facts.Forgiven && !t.facts.Unplugged
		} else if t.facts.Unplugged {
			t.Stuck = "an operator has powered it off by hand"
		}
	}
	switch {
	case !t.Indebted():
		return t.finish()
	case t.Stray == PowerOff || t.Stray == Reboot:
		return t.waitOut() // It could undo our power-on.
	case t.SeenOff:
		return t.switchOn()
	}
	return t.readPower(0)
}

// waitOut lets another replica's command reach its timeout. The wait starts
// anew if it is cut short, because no stored time is trusted with this.
func (t *turn) waitOut() step {
	return t.do(quiesce, Effect{Kind: Quiesce, Delay: t.Plan.Timeout + quietMargin},
		fmt.Sprintf("another replica's %s command may still be running; waiting out its timeout of %s", t.Stray, t.Plan.Timeout))
}

func (t *turn) afterQuiescing() step {
	if t.result.Outcome != fsm.OK {
		return t.waitOut()
	}
	t.Stray = ""
	t.LateOff, t.Unwatched = fsm.After(t.now, lateOffWindow), lateOffWindow
	if t.Success != "" || t.Failure != (Obstacle{}) {
		return t.restore()
	}
	if why := t.interruption(); why != (Obstacle{}) {
		return t.giveUp(why)
	}
	return t.findOut()
}

func (t *turn) switchOn() step {
	return t.do(powerOn, Effect{Kind: PowerOn}, "powering "+t.Target.Name+" on")
}

func (t *turn) readPower(patience time.Duration) step {
	return t.do(readPower, Effect{Kind: ConfirmOn, Patience: patience}, "checking that the machine is on")
}

func (t *turn) afterPowerOn() step {
	if t.result.Stray {
		t.Stray = PowerOn
	}
	if t.excused() {
		return t.restore()
	}
	t.OnFailed = t.result.Outcome == fsm.Failed || t.result.Outcome == fsm.NotRun
	t.OnSent = t.OnSent || !t.sentNothing()
	if !t.result.Inherited {
		t.PowerOns++
	}
	if t.result.Outcome == fsm.OK {
		return t.readPower(min(onPatience, t.Plan.Timeout))
	}
	if t.Stuck != "" && t.wanted() {
		return t.giveWay()
	}
	t.LastDetail = t.trouble()
	return t.readPower(0)
}

// afterReading takes a reading of the power state on the way out.
func (t *turn) afterReading() step {
	watching := t.record.State == WatchingPower
	switch {
	case t.result.Code == CodeOn && (watching || !t.offMayFollow()):
		t.Power, t.Stuck = Restored, ""
		return t.finish()
	case t.excused():
		return t.restore()
	case t.result.Code == CodeOn, watching && t.result.Outcome == fsm.Unknown && t.result.Code == "":
		t.Stuck, t.Announced = "", true
		return t.do(watchPower, Effect{Kind: WatchPower, Patience: min(t.Unwatched, t.lateOffLimit())},
			"the machine is on; watching in case the device acts on the off command late")
	case t.result.Code == CodeOff:
		t.noteOff()
		if t.PowerOns == 0 {
			return t.switchOn()
		}
		if t.OnFailed {
			return t.stuck("fenced, still off: the power-on failed: " + t.LastDetail)
		}
		return t.stuck("fenced, still off: the device has not obeyed the power-on")
	case t.result.Inherited && watching:
		return t.readPower(0)
	case t.result.Inherited:
		return t.readPower(t.record.Effect.Patience)
	case t.Stuck != "" && t.wanted():
		return t.giveWay()
	case t.Power == InDoubt && (t.facts.Deleting || t.LateOff.Remaining(t.now) == 0):
		// Every command reported failure, and the device does not answer. Holding
		// on would keep another remediation, by another device, from the node.
		t.Power, t.Stuck = Unverified, "every command failed, and the power state cannot be read: "+t.trouble()
		return t.finish()
	case t.SeenOff:
		return t.stuck("fenced, still off for all we know: " + t.trouble())
	}
	return t.stuck("the machine may be off, and its power state cannot be read: " + t.trouble())
}

// offMayFollow reports that a slow device may still act on a command. That
// goes for a reboot too: an agent that gave up on its off sends no on, and
// neither a later attempt's success nor a new boot proves that off spent. Nor
// does a machine that is on although our power-on failed: someone else did that.
func (t *turn) offMayFollow() bool {
	cycled := t.Plan.Command == Reboot && t.Last == fsm.OK && t.Attempts == 1
	return t.Unwatched > 0 && (t.OnFailed || !t.SeenOff && !cycled)
}

// lateOffLimit is the longest that a watch for a late power-off may take.
func (t *turn) lateOffLimit() time.Duration {
	if t.facts.Deleting && !t.Accepted {
		return lateOffBrief
	}
	return lateOffWindow
}

func (t *turn) stuck(why string) step {
	t.Stuck, t.Announced = why, true
	return t.sleep(backOff, t.setback(), why)
}

func (t *turn) betweenRestores() step {
	if t.wanted() && !t.excused() {
		return t.giveWay()
	}
	if t.Wait.Remaining(t.now) == 0 || t.excused() || t.Power == InDoubt && t.facts.Deleting {
		return t.restore()
	}
	return t.doze(backOff)
}

// finish gives up the claim, once nothing of ours can still affect the machine.
func (t *turn) finish() step {
	t.Announced = true
	t.progress()
	if t.Stray != "" {
		return t.waitOut() // It could cross the next holder's commands.
	}
	// A control-plane node looks Ready for a while after its power is cut, and
	// the quorum guard would count on it.
	if t.Target.ControlPlane && t.Touched && t.facts.NodeReady && !t.rebooted() && !t.nodeGone() && !t.facts.Deleting {
		if t.record.State != AwaitingReturn {
			return t.sleep(awaitNode, returnWait, "holding the control plane until Kubernetes has noticed that the node went down")
		}
		if t.Wait.Remaining(t.now) > 0 {
			return t.doze(awaitNode)
		}
	}
	t.Claim, t.Wait, t.LateOff, t.Unwatched = false, fsm.Deadline{}, fsm.Deadline{}, 0
	return t.conclude("")
}

// conclude enters the state of the run's outcome, or stays in it.
func (t *turn) conclude(news string) step {
	event, outcome := succeed, t.Success
	if outcome == "" {
		event, outcome = fail, t.Failure.Message
	}
	parts := slices.DeleteFunc([]string{outcome, t.Volumes.String(), news}, func(part string) bool { return part == "" })
	return t.to(event, strings.Join(parts, "; "))
}

// fallback is the power-on that the commit of a control-plane node's off has authorised.
func fallback(record Record, result *fsm.Result) *Effect {
	d := record.Data
	unsent := record.State == Fencing && result != nil && sentNothing(*result) && !d.Indebted()
	if !d.Plan.Fallback || !MayBeOff(record) || unsent || record.State == GivingWay || record.State == Suspended {
		return nil
	}
	if d.SeenOff {
		return &Effect{Kind: FallbackOn}
	}
	return &Effect{Kind: FallbackOn, Patience: lateOffWindow}
}
