package update

import (
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
)

// Scene is the cluster that Inspect looks at.
type Scene struct {
	Policies []*Policy
	Nodes    []*corev1.Node
	// Fenced reports that a remediation exists for a node.
	Fenced  func(node string) bool
	OwnNode string
	Now     time.Time
}

// Inspection is the status that a policy would have, with all of its nodes, and
// what that was made from. A node that would start has the reason rollout.ReasonNext.
type Inspection struct {
	Policy *Policy
	Status api.NodeUpdatePolicyStatus
	Fleet  rollout.Fleet
}

// Inspect previews each of the scene's policies, in the order of their names. It
// makes no request, so it knows nothing of the ledger, the health gate or the nodes' Leases.
func (r *Reader) Inspect(scene Scene) (found []Inspection) {
	w := world{
		reader: r, policies: r.policies(scene.Policies), nodes: scene.Nodes, ownNode: scene.OwnNode, now: scene.Now,
		fenced: scene.Fenced, domain: func(*corev1.Node) string { return "" },
	}
	for _, p := range w.policies {
		fleet := w.fleet(p)
		plan := fleet.Plan(func(rollout.Member, *disruption.Pool) machine.Obstacle { return machine.Obstacle{} })
		found = append(found, Inspection{p.Policy, statusOf(p, fleet, plan, math.MaxInt, func(*rollout.Member) string { return "" }), fleet})
	}
	return found
}
