package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"node-orchestrator.dev/orchestrator/internal/phrase"
)

// This file decides what an unhealthy node gets next.

const (
	// loneTerm stands in for the timeout of a lone template in its Lease, which may be held for three of them.
	loneTerm    = 10 * time.Minute
	loneTimeout = 3 * loneTerm
	// leaseMargin is added to a Lease's duration, and so is also the time between renewals.
	leaseMargin = time.Minute
	// stepGap lets a remediator notice that it was timed out before the next one starts.
	stepGap = time.Second
	oldAge  = 48 * time.Hour
)

// ReasonNoTemplateLeft is the reason of nodes on which everything has been tried.
const ReasonNoTemplateLeft = "NoTemplateLeft"

// reasonAborted is the reason of nodes whose remediation an operator has stopped.
const reasonAborted = "Aborted"

// LeaseDuration is how long the node's Lease lasts during the stage.
func (s Stage) LeaseDuration() time.Duration { return cmp.Or(s.Timeout, loneTerm) + leaseMargin }

// StageOf finds a template's stage. One that has left the spec is treated as a lone template.
func (s Spec) StageOf(template Template) Stage {
	if i := s.position(template); i >= 0 {
		return s.Stages[i]
	}
	return Stage{Template: template}
}

func (s Spec) position(template Template) int {
	return slices.IndexFunc(s.Stages, func(stage Stage) bool { return stage.Template.Same(template) })
}

// running returns the index of the step that has not been given up, or -1.
func (e Entry) running() int {
	return slices.IndexFunc(e.Steps, func(s Step) bool { return s.TimedOut == 0 })
}

// nextStage returns the position after the furthest stage that the entry has reached.
func (t *turn) nextStage(e Entry) (next int) {
	for _, s := range e.Steps {
		next = max(next, t.facts.Spec.position(t.Templates[s.Template])+1)
	}
	return next
}

func (t *turn) exhausted(e Entry) bool {
	return e.running() < 0 && t.nextStage(e) == len(t.facts.Spec.Stages)
}

// obstacle says what keeps an unhealthy node from a first or a further remediation.
func (t *turn) obstacle(n Node) Obstacle {
	other := slices.IndexFunc(t.controlPlane, func(name string) bool { return name != n.Name })
	switch hold := t.domainHold(n); {
	case n.Excluded:
		return Obstacle{"Excluded", "a label excludes the node from remediation"}
	case n.Quarantined:
		return Obstacle{"Quarantined", "the node is quarantined until a person removes its taint"}
	case n.Unplugged:
		return Obstacle{"PoweredOffByHand", "an operator has powered the machine off by hand"}
	case slices.ContainsFunc(n.Own, func(r Remediation) bool { return r.Aborted }):
		return Obstacle{reasonAborted, "an operator aborted its remediation, so no other follows until the node recovers or is retried"}
	case t.facts.Policy.Paused != "":
		return Obstacle{"FencingPaused", t.facts.Policy.Paused}
	case hold != Obstacle{}:
		return hold
	case t.gate != Obstacle{}:
		return t.gate
	case len(n.Own) == 0 && n.Foreign != "":
		return Obstacle{"AlreadyRemediated", "the node already has " + n.Foreign}
	case n.ControlPlane && other >= 0 && !slices.Contains(t.controlPlane, n.Name):
		return Obstacle{"ControlPlaneBusy", "control-plane node " + t.controlPlane[other] + " is being remediated"}
	case n.Lease.Taken(t.now):
		t.reached(n.Lease.Expires.Add(time.Millisecond))
		return Obstacle{"LeaseHeld", fmt.Sprintf("the node's Lease is held by %.253s", n.Lease.Holder)}
	}
	return Obstacle{}
}

func (t *turn) remediate(n Node, e Entry) {
	if len(e.Steps) == 0 && len(n.Own) > 0 {
		return // There is no room to adopt them yet.
	}
	why, running := t.obstacle(n), e.running()
	switch {
	case running >= 0:
		t.supervise(n, e, running, why)
	case t.interrupt(n, e):
	case t.exhausted(e):
		t.withhold(n, Obstacle{ReasonNoTemplateLeft, "every template has been tried"})
	case why != Obstacle{}:
		if t.withhold(n, why); len(n.Own) == 0 {
			t.release(n)
		}
	case len(e.Steps) == 0 && t.facts.Policy.Exhausted(n.Fences, t.now):
		t.act(n, Action{Verb: Quarantine}, fmt.Sprintf("has failed again after %d fences within %s: quarantining it",
			t.facts.Policy.FenceCount, t.facts.Policy.FencePeriod), nil)
	case len(e.Steps) == 0 || t.reached(e.Steps[len(e.Steps)-1].TimedOut.Time().Add(stepGap)):
		t.create(n, e)
	}
}

func (t *turn) create(n Node, e Entry) {
	template := t.facts.Spec.Stages[t.nextStage(e)].Template
	action := Action{Verb: Create, Template: template, Early: n.Due.After(t.now), Fence: len(e.Steps) == 0}
	why := "has been failing since " + phrase.Stamp(n.Since)
	if action.Early {
		why = "is not Ready and its device says off, so the wait is skipped"
	}
	t.act(n, action, fmt.Sprintf("%s: creating a %s from %s", why, template.Kind, template.Name), func(e *Entry) {
		e.Leased, e.Uncounted = true, (e.Uncounted || action.Fence) && t.facts.Policy.FenceCount > 0
		e.Steps = append(e.Steps, Step{Template: t.indexOf(template), Started: t.stamp})
		if n.ControlPlane {
			t.controlPlane = append(t.controlPlane, n.Name)
		}
	})
}

// supervise ends the running step when its time is up or its remediation has failed.
func (t *turn) supervise(n Node, e Entry, running int, why Obstacle) {
	stage := t.facts.Spec.StageOf(t.Templates[e.Steps[running].Template])
	failed := stage.Timeout > 0 && n.made(stage.Template).Failed
	switch {
	case why.Reason == reasonAborted:
		t.withhold(n, why)
	case !failed && !t.reached(e.Steps[running].Started.Time().Add(cmp.Or(stage.Timeout, loneTimeout))):
	case why != Obstacle{}:
		t.withhold(n, why)
	default:
		e.Steps[running].TimedOut = t.stamp
		t.remediate(n, e)
	}
}

// interrupt tells a remediation that it has been given up. The next step does not start before that.
func (t *turn) interrupt(n Node, e Entry) (pending bool) {
	for _, s := range e.Steps {
		template := t.Templates[s.Template]
		if r := n.made(template); r != nil && !r.Interrupted && !r.Succeeded && !r.Terminating {
			why := "did not recover in time"
			if r.Failed {
				why = "is still unhealthy and its remediation has failed"
			}
			t.act(n, Action{Verb: TimeOut, Template: template, At: s.TimedOut}, fmt.Sprintf("%s: giving up %s %s", why, template.Kind, r.Name), nil)
			return true
		}
	}
	return false
}

// maintain does the chores of a failing node that has remediations.
func (t *turn) maintain(n Node) {
	e := t.Nodes[n.Name]
	if running := e.running(); running >= 0 && t.gate == (Obstacle{}) && !n.Lease.Taken(t.now) {
		stage := t.facts.Spec.StageOf(t.Templates[e.Steps[running].Template])
		if !n.Lease.Ours || t.reached(n.Lease.Renewed.Add(leaseMargin)) {
			t.renew = append(t.renew, Renewal{Node: n.Name, UID: n.UID, Duration: stage.LeaseDuration()})
		}
	}
	// The annotations yield to whatever else is being tried, so that neither resets the other's back-off.
	if t.wanted == "" {
		t.showDelay(n, 0, "is failing again, so its healthy delay will start anew")
	}
	for _, r := range n.Own {
		if t.wanted == "" && !r.Flagged && !r.Terminating && t.reached(r.Created.Add(oldAge)) {
			t.act(n, Action{Verb: Flag, Template: r.Template}, "has had a remediation for 48 hours", nil)
		}
	}
}
