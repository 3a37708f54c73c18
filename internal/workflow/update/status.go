package update

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
)

// The phases that are not states of the rollout machine.
const (
	phaseInvalid = "Invalid"
	phasePaused  = "Paused"
)

// Scene is the cluster that Preview looks at.
type Scene struct {
	// Policies are those in the cluster. The previewed one replaces its namesake.
	Policies []*Policy
	Nodes    []*corev1.Node
	// Fenced, if set, reports that a remediation exists for a node.
	Fenced  func(node string) bool
	OwnNode string
	Now     time.Time
}

// Preview returns the status that a policy would have, with all of its nodes.
// It makes no request, so it knows nothing of the ledger, the health gate or
// the nodes' Leases. A node that would start has the reason rollout.ReasonNext.
func Preview(policy *Policy, scene Scene) api.NodeUpdatePolicyStatus {
	var r reader
	all := slices.DeleteFunc(slices.Clone(scene.Policies), func(p *Policy) bool { return p.Name == policy.Name })
	w := world{
		policies: r.policies(append(all, policy)), nodes: scene.Nodes, ownNode: scene.OwnNode, now: scene.Now,
		fenced: func(node string) bool { return scene.Fenced != nil && scene.Fenced(node) }, domain: func(*corev1.Node) string { return "" },
	}
	p := r.policy(policy)
	fleet := r.fleet(p, w)
	plan := fleet.Plan(func(rollout.Member, *disruption.Pool) machine.Obstacle { return machine.Obstacle{} })
	return statusOf(p, fleet, plan, func(rollout.Member) string { return "" })
}

func statusOf(p *readPolicy, fleet rollout.Fleet, plan rollout.Plan, delay func(rollout.Member) string) api.NodeUpdatePolicyStatus {
	status := api.NodeUpdatePolicyStatus{ObservedGeneration: p.Generation, Phase: string(fleet.Record.State), Selected: int32(len(fleet.Members))}
	for _, m := range fleet.Members {
		if !machine.Underway(m.State) {
			continue
		}
		doing := machine.Obstacle{Reason: string(m.State), Message: cmp.Or(delay(m), m.Doing)}
		status.Nodes = append(status.Nodes, nodeStatus(m, doing, m.Since))
	}
	status.Updating = int32(len(status.Nodes))
	for _, v := range plan.Verdicts {
		status.Nodes = append(status.Nodes, nodeStatus(v.Member, v.Obstacle, v.Data.Queued))
	}
	status.Waiting = int32(len(plan.Verdicts))
	status.Current = status.Selected - status.Updating - status.Waiting

	if spec := fleet.Spec; !spec.WindowEnd.IsZero() {
		status.NextWindow = &api.Period{Start: stamp(spec.WindowStart), End: stamp(spec.WindowEnd)}
	}
	for _, f := range fleet.Record.Data.Bad {
		status.BadVersions = append(status.BadVersions, api.BadVersion{Version: f.Version, Node: f.Node, Message: f.Message, At: stamp(f.At)})
	}
	switch {
	case p.invalid != nil:
		status.Phase = phaseInvalid
	case p.Spec.Pause != nil && fleet.Record.State != rollout.Halted:
		status.Phase = phasePaused
	}
	status.Conditions = slices.Clone(p.Status.Conditions)
	for _, c := range conditions(p, fleet.Record, status) {
		c.ObservedGeneration, c.LastTransitionTime = p.Generation, stamp(fleet.Now)
		meta.SetStatusCondition(&status.Conditions, c)
	}
	return status
}

func nodeStatus(m rollout.Member, why machine.Obstacle, since time.Time) api.NodeStatus {
	n := api.NodeStatus{Name: m.Name, State: string(m.State), Reason: why.Reason, Message: fmt.Sprintf("%.700s", why.Message), Running: m.Running, Offered: m.Offered}
	if !since.IsZero() {
		n.Since = new(stamp(since))
	}
	return n
}

func conditions(p *readPolicy, record rollout.Record, status api.NodeUpdatePolicyStatus) []metav1.Condition {
	valid := metav1.Condition{Type: api.ConditionValid, Status: metav1.ConditionTrue, Reason: "Valid"}
	conflict := metav1.Condition{Type: api.ConditionConflict, Status: metav1.ConditionFalse, Reason: "NoConflict"}
	halted := metav1.Condition{Type: api.ConditionHalted, Status: metav1.ConditionFalse, Reason: "NotHalted"}
	current := metav1.Condition{Type: api.ConditionUpToDate, Status: metav1.ConditionTrue, Reason: "UpToDate"}
	current.Message = fmt.Sprintf("%d of %d nodes are up to date", status.Current, status.Selected)
	if status.Current < status.Selected {
		current.Status, current.Reason = metav1.ConditionFalse, "NodesPending"
	}
	if p.invalid != nil {
		valid.Status, valid.Reason, valid.Message = metav1.ConditionFalse, "InvalidSpec", fmt.Sprintf("%.1000s", p.invalid)
		current.Status, current.Reason, current.Message = metav1.ConditionUnknown, valid.Reason, ""
	}
	if i := slices.IndexFunc(status.Nodes, func(n api.NodeStatus) bool { return n.Reason == reasonConflict }); i >= 0 {
		conflict.Status, conflict.Reason, conflict.Message = metav1.ConditionTrue, reasonConflict, status.Nodes[i].Name+": "+status.Nodes[i].Message
	}
	if record.State == rollout.Halted {
		halted.Status, halted.Reason, halted.Message = metav1.ConditionTrue, "UpdateFailed", record.Data.Halt
	}
	return []metav1.Condition{valid, conflict, halted, current}
}

// stamp is a time as the API server gives it back, so that an unchanged status compares equal.
func stamp(at time.Time) metav1.Time { return metav1.NewTime(at.Truncate(time.Second)) }
