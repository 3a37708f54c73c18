package update

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
)

// Inspection is a Preview, with what it was made from.
type Inspection struct {
	Policy *Policy
	Status api.NodeUpdatePolicyStatus
	Fleet  rollout.Fleet
}

// Inspector previews policies again and again, and reads only the nodes that
// have changed. Its zero value is ready, and it is safe for concurrent use.
type Inspector struct{ reader reader }

// Inspect previews each of the scene's policies, in the order of their names. It sorts the scene's nodes.
func (in *Inspector) Inspect(scene Scene) (found []Inspection) {
	r := &in.reader
	if r.keep(scene); len(scene.Policies) == 0 {
		return nil
	}
	// Members are large, and cost far more to sort than the nodes that they come from.
	slices.SortFunc(scene.Nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	w := world{
		policies: r.policies(scene.Policies), nodes: scene.Nodes, ownNode: scene.OwnNode, now: scene.Now,
		fenced: scene.Fenced, domain: func(*corev1.Node) string { return "" },
	}
	for _, p := range w.policies {
		fleet := r.fleet(p, w)
		plan := fleet.Plan(func(rollout.Member, *disruption.Pool) machine.Obstacle { return machine.Obstacle{} })
		found = append(found, Inspection{p.Policy, statusOf(p, fleet, plan, func(rollout.Member) string { return "" }), fleet})
	}
	return found
}

// keep forgets what has left the scene, and carries the rest across the nodes' heartbeats.
func (r *reader) keep(scene Scene) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.specs, func(name string, _ *readPolicy) bool {
		return !slices.ContainsFunc(scene.Policies, func(p *Policy) bool { return p.Name == name })
	})
	present := 0
	for _, node := range scene.Nodes {
		known, found := r.nodes[node.Name]
		if !found {
			continue
		}
		if present++; known.source != node && known.source.UID == node.UID && known.member.Node == Read(node) &&
			maps.Equal(known.source.Annotations, node.Annotations) && maps.Equal(known.source.Labels, node.Labels) {
			r.nodes[node.Name] = readNode{node, known.member}
		}
	}
	if len(r.nodes) > 2*present {
		r.nodes = nil
	}
}
