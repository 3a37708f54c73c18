package remediation

import (
	"fmt"

	"node-orchestrator.dev/orchestrator/fsm"
)

// This file leads from a new object to a fenced node, or to giving up.

// reasonNotStarted is the obstacle of a command that was authorised and could not start.
const reasonNotStarted = "CommandNotStarted"

func (t *turn) begin() step {
	t.Began, t.Target = t.now, t.facts.Node
	earlier := t.facts.Earlier
	switch {
	case t.facts.Copied:
		// The backup may hold the taints too.
		t.Adopted, t.Plan.OutOfService = true, earlier.OutOfService
		return t.giveUp(Obstacle{ReasonRestored, "this is a copy of an earlier remediation, as a restored backup makes, " +
			"so no power command is sent; delete it, and create a new one if the node must be fenced"})
	case earlier != Earlier{}:
	case t.facts.Errand != "":
		return t.beginErrand()
	default:
		return t.attempt()
	}
	if earlier.PowerOwed && !t.excused() {
		if t.facts.Problem != (Obstacle{}) || t.facts.Plan.Agent == "" {
			return step{Wake: t.now.Add(recheck)} // We cannot reach the device yet.
		}
		t.Plan, t.Claim, t.Power = t.facts.Plan, true, Owed
	}
	t.Adopted, t.Plan.OutOfService = true, earlier.OutOfService
	if earlier.Succeeded {
		t.Fenced, t.Success = true, "the status already showed this remediation as done"
	} else {
		t.Failure, t.Announced = earlier.Failure, true
	}
	return t.restore()
}

// attempt authorises a destructive command, if nothing stands in its way.
func (t *turn) attempt() step {
	if why := t.interruption(); why != (Obstacle{}) {
		return t.giveUp(why)
	}
	if t.Touched && t.rebooted() && (t.Plan.Restore || t.Plan.Command == Reboot) {
		return t.nodeIsBack()
	}
	if t.SeenOff {
		return t.poweredOnEarly()
	}
	if t.facts.Wrong != "" {
		return t.knownWrong()
	}
	if t.facts.Rival != "" {
		// Waiting for it to stop could leave the machine off for as long as it runs.
		return t.giveUp(Obstacle{reasonRival, "no further attempt is made: " + t.facts.Rival})
	}
	if t.facts.Problem != (Obstacle{}) {
		return t.obstructed(reject, Invalid, t.facts.Problem)
	}
	if t.facts.Block != (Obstacle{}) {
		return t.obstructed(hold, Waiting, t.facts.Block)
	}
	if t.Attempts == 0 {
		t.Target, t.Plan = t.facts.Node, t.facts.Plan
	}
	t.Attempts++
	t.Claim, t.Obstacle, t.Cycled = true, Obstacle{}, false
	return t.do(fence, Effect{Kind: t.Plan.Command}, fmt.Sprintf("attempt %d of %d: %s %s through %s",
		t.Attempts, t.Plan.MaxAttempts, t.Plan.Command, t.Target.Name, t.device()))
}

func (t *turn) knownWrong() step {
	return t.giveUp(Obstacle{ReasonKnownWrong, "the device may switch another machine, and gets no command: " + t.facts.Wrong})
}

func (t *turn) device() string { return t.Plan.Describe() }

// Describe names the device for people.
func (p Plan) Describe() string {
	if p.Address == "" {
		return p.Agent
	}
	return p.Agent + " at " + p.Address
}

func (t *turn) obstructed(event fsm.Event, state fsm.State, why Obstacle) step {
	next := step{}
	if t.record.State != state || t.Obstacle != why {
		t.Obstacle = why
		next = t.to(event, why.Message)
	}
	next.Wake = t.now.Add(recheck)
	return next
}

func (t *turn) betweenAttempts() step {
	switch {
	case t.Wait.Remaining(t.now) == 0, t.interruption() != Obstacle{}:
		return t.attempt()
	case t.record.State == AwaitingRetry:
		return t.doze(retry)
	case t.rebooted():
		return t.nodeIsBack()
	}
	return t.doze(awaitBoot)
}

// afterCommand takes the result of an off or a reboot.
func (t *turn) afterCommand() step {
	why := t.interruption()
	if t.result.Outcome == fsm.NotRun {
		// Nothing was sent, so the attempt is given back.
		t.Attempts--
		t.Claim = t.Attempts > 0
		if why != (Obstacle{}) {
			return t.giveUp(why)
		}
		t.Obstacle = Obstacle{reasonNotStarted, "the command could not start: " + t.trouble()}
		return t.sleep(retry, t.setback(), t.Obstacle.Message)
	}
	t.noteCommand()
	switch {
	case why != Obstacle{}:
		return t.giveUp(why)
	case t.sentNothing():
		return t.attemptFailed()
	case t.Stray == Reboot:
		return t.waitOut() // Its power-on is still to come, so no reading would last.
	case t.Last == fsm.OK && (t.Plan.Command == Reboot || !t.Plan.Readable):
		// All the evidence that this kind of command can give.
		t.Fenced = true
		return t.releaseWorkloads(0, "the agent reported success")
	}
	return t.findOut()
}

func (t *turn) sentNothing() bool { return sentNothing(t.result) }

func sentNothing(result fsm.Result) bool {
	return result.Outcome == fsm.NotRun || result.Code == CodeUntouched || result.Code == CodeUnanswered
}

// noteCommand records what a command that did start may have done.
func (t *turn) noteCommand() {
	t.progress()
	t.Last, t.LastDetail = t.result.Outcome, t.result.Detail
	t.TimedOut = t.result.Code == CodeTimedOut || t.result.Code == CodeUnanswered
	t.Wait = fsm.Deadline{}
	if t.sentNothing() {
		return
	}
	t.Touched = true
	t.LateOff, t.Unwatched = fsm.After(t.now, lateOffWindow), lateOffWindow
	if t.result.Stray {
		t.Stray = t.Plan.Command
	}
	if t.Last == fsm.OK {
		t.Accepted, t.Wait = true, fsm.After(t.now, t.Plan.Timeout)
	}
	switch {
	case !t.Plan.Restore:
	case t.Last != fsm.Failed:
		t.Power = Owed
	case t.Power != Owed:
		t.Power = InDoubt
	}
}

// findOut reads the power state after a command, whatever that reported.
func (t *turn) findOut() step {
	if !t.Plan.Readable {
		return t.attemptFailed()
	}
	return t.do(confirm, Effect{Kind: ConfirmOff, Patience: t.Wait.Remaining(t.now)}, "checking that the machine is off")
}

func (t *turn) attemptFailed() step {
	if (t.Plan.Command == Reboot || t.Cycled) && t.Touched && t.rebooted() {
		return t.nodeIsBack()
	}
	what := fmt.Sprintf("attempt %d of %d failed", t.Attempts, t.Plan.MaxAttempts)
	if t.TimedOut {
		what = fmt.Sprintf("attempt %d of %d timed out after %s", t.Attempts, t.Plan.MaxAttempts, t.Plan.Timeout)
	}
	if t.LastDetail != "" {
		what += ": " + t.LastDetail
	}
	switch {
	case t.Attempts >= t.Plan.MaxAttempts && t.TimedOut:
		return t.giveUp(Obstacle{ReasonAgentTimeout, what})
	case t.Attempts >= t.Plan.MaxAttempts:
		return t.giveUp(Obstacle{ReasonAgentFailed, what})
	case t.sentNothing():
	case t.Plan.Command == Reboot && t.Last == fsm.Unknown, t.Cycled && t.Last != fsm.Failed:
		// Unlike off, a reboot cannot be repeated harmlessly.
		return t.awaitBoot()
	}
	return t.sleep(retry, t.Plan.Interval, what)
}

func (t *turn) awaitBoot() step {
	return t.sleep(awaitBoot, max(bootWait, t.Plan.Interval), "the reboot may have happened; waiting for a new boot ID before going on")
}

// nodeIsBack ends a run whose node has booted anew. Its kubelet owns the pods
// again, so there is nothing to release.
func (t *turn) nodeIsBack() step {
	t.Fenced, t.Back, t.Success = true, true, "the node has rebooted and is back, so its workloads were left alone"
	return t.restore()
}

func (t *turn) giveUp(why Obstacle) step {
	t.Failure = why
	return t.restore()
}
