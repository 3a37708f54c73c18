package update

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
)

// This file holds the objections that cost a request.

// verdict is Prometheus' answer, and blocking the pods that hold nodes back, by node.
type (
	verdict struct {
		firing string
		err    error
	}
	blocking struct {
		pods map[string]string
		err  error
	}
)

// query asks the policy's Prometheus gate, unless there is a recent answer from since or later.
func (w *Workflow) query(ctx context.Context, p *readPolicy, since time.Time) verdict {
	if p.Spec.HealthGate == nil || p.Spec.HealthGate.Prometheus == nil {
		return verdict{}
	}
	began := w.Clock.Now()
	if last, found := w.notes.queries.get(p.Name); found && last.fresh(began, p.Generation) && !last.at.Before(since) {
		return last.value
	}
	var v verdict
	if v.firing, v.err = w.Gate.Query(ctx, *p.Spec.HealthGate.Prometheus); v.err != nil {
		began = w.Clock.Now() // Or a server that hangs would be asked again at once.
	}
	w.notes.queries.set(p.Name, answer[verdict]{v, began, p.Generation})
	return v
}

func (v verdict) obstacle() machine.Obstacle {
	switch {
	case v.err != nil:
		return machine.Obstacle{Reason: "GateUnreachable", Message: fmt.Sprintf("the health gate gives no answer: %.300s", v.err)}
	case v.firing != "":
		return machine.Obstacle{Reason: "GateClosed", Message: fmt.Sprintf("the health gate is closed: %.300s", v.firing)}
	}
	return machine.Obstacle{}
}

// blockingPods looks at one node, or at all of them if node is empty. Only that answer is reused.
func (w *Workflow) blockingPods(ctx context.Context, p *readPolicy, node string) blocking {
	if len(p.spec.BlockingPods) == 0 {
		return blocking{}
	}
	if last, found := w.notes.pods.get(p.Name); found && node == "" && last.fresh(w.Clock.Now(), p.Generation) {
		return last.value
	}
	var b blocking
	switch b.pods, b.err = w.Gate.BlockingPods(ctx, p.spec.BlockingPods, node); {
	case node == "":
		w.notes.pods.set(p.Name, answer[blocking]{b, w.Clock.Now(), p.Generation})
	case b.obstacle(node).Stands():
		w.notes.pods.drop(p.Name) // Or the next plan would start the node again.
	}
	return b
}

func (b blocking) obstacle(node string) machine.Obstacle {
	switch pod := b.pods[node]; {
	case b.err != nil:
		return machine.Obstacle{Reason: "GateUnreachable", Message: fmt.Sprintf("the blocking pods cannot be listed: %.300s", b.err)}
	case pod != "":
		return machine.Obstacle{Reason: "BlockingPod", Message: "pod " + pod + " is on the node, and matches blockingPods"}
	}
	return machine.Obstacle{}
}

func (w *Workflow) leased(ctx context.Context, node string, anyAge bool) machine.Obstacle {
	if last, found := w.notes.leased.get(node); found && (anyAge || last.fresh(w.Clock.Now(), 0)) {
		return last.value
	}
	var o machine.Obstacle
	switch holder, err := w.Leases.OtherHolder(ctx, node); {
	case err != nil:
		o = machine.Obstacle{Reason: "LeaseUnreadable", Message: fmt.Sprintf("the node's Lease cannot be read: %.300s", err)}
	case holder != "":
		o = machine.Obstacle{Reason: machine.LeaseTaken, Message: leaseTaken(holder)}
	}
	w.notes.leased.set(node, answer[machine.Obstacle]{value: o, at: w.Clock.Now()})
	return o
}

func leaseTaken(holder string) string {
	return fmt.Sprintf("the node's Lease is held by %.100s", holder)
}

// plan is the fleet's plan. It wakes in time to ask again whatever cannot be watched.
// A plan that is for one node's sake renews only what is known of that node's
// Lease, or on a slow API server each starting node would read all the others'.
func (w *Workflow) plan(ctx context.Context, p *readPolicy, fleet rollout.Fleet, sake string) rollout.Plan {
	polling := false
	plan := fleet.Plan(func(m rollout.Member, pool *disruption.Pool) (o machine.Obstacle) {
		node := w.Caches.Node(m.Name)
		if node == nil {
			return machine.Obstacle{Reason: "NotReady", Message: "the Node has been deleted"}
		}
		attempt := machine.Attempt{Policy: p.Name, Domain: m.Domain, ControlPlane: m.ControlPlane}
		if o = w.refusal(node, attempt, pool); !o.Stands() {
			o = cmp.Or(w.query(ctx, p, time.Time{}).obstacle(), w.blockingPods(ctx, p, "").obstacle(m.Name))
		}
		if !o.Stands() {
			o = w.leased(ctx, m.Name, sake != "" && sake != m.Name)
		}
		polling = polling || o.Stands()
		return o
	})
	if again := fleet.Now.Add(answerLife); (polling || plan.HandOver) && (plan.Wake.IsZero() || again.Before(plan.Wake)) {
		plan.Wake = again
	}
	return plan
}
