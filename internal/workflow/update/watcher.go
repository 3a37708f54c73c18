package update

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/engine"
)

// Loop is engine.Loop.
type Loop interface {
	Changed(key string, object engine.Object)
	Deleted(key string)
	Wake(key string)
}

// Watcher hears of every change, and asks for the passes that it could make a
// difference to. It lasts as long as the process, since a standby journals through it.
type Watcher struct {
	Caches          Caches
	Reader          *Reader
	Nodes, Rollouts Loop
	// WakeRollout is Rollouts.Wake. It may put the pass off for a moment, because each goes through every node.
	WakeRollout func(name string)
}

// NodeChanged takes a version of a Node. before is nil if it is new, and after if it is gone.
func (w *Watcher) NodeChanged(name string, before, after *corev1.Node) {
	change := compare(before, after)
	if change == unchanged {
		return
	}
	policies := w.Reader.policies(w.Caches.Policies())
	switch {
	case after == nil:
		if w.Reader.records.drop(name); Involved(before) {
			w.Nodes.Deleted(name)
		}
	case before != nil && recorded(before), !w.dormant(policies, after):
		w.Nodes.Changed(name, ObjectOf(after))
	}
	for _, p := range policies {
		if change == inService && calm(p.Policy) {
			continue
		}
		// before is read past the Reader, which would give up the later record for it.
		if after != nil && w.counts(p, after) || before != nil && (p.selects(before) || p.drives(RecordOf(before))) {
			w.WakeRollout(p.Name)
		}
	}
}

// difference is how much two versions of a Node differ, as far as a pass can tell.
type difference int

const (
	unchanged difference = iota // as after a heartbeat or a new taint
	inService                   // only in whether it is Ready or cordoned, and in its boot
	otherwise
)

func compare(a, b *corev1.Node) difference {
	differs := func(key string) bool {
		x, inA := a.Annotations[key]
		y, inB := b.Annotations[key]
		return inA != inB || x != y
	}
	// These are the annotations of which Read does not tell all that counts.
	others := []string{
		own.CheckpointAnnotation, own.RetryAnnotation, own.AbortAnnotation, own.ApproveQuorumRiskAnnotation,
		api.OperatorVersionAnnotation, api.PlatformVersionAnnotation, api.PinnedVersionAnnotation, api.ActiveAnnotation,
	}
	if a == nil || b == nil || a.UID != b.UID || slices.ContainsFunc(others, differs) || !maps.Equal(a.Labels, b.Labels) {
		return otherwise
	}
	was, is := Read(a), Read(b)
	if was == is {
		return unchanged
	}
	if was.Ready, was.Cordoned, was.BootID = is.Ready, is.Cordoned, is.BootID; was == is {
		return inService
	}
	return otherwise
}

// calm reports that no node is under way or queued, since the status lists those
// first. Failures, fences and the ledger then make no difference to the rollout.
// If the status is behind, a pass is due that writes it, and that write brings another.
func calm(policy *Policy) bool {
	return policy.Status.ObservedGeneration == policy.Generation &&
		!slices.ContainsFunc(policy.Status.Nodes, func(n api.NodeStatus) bool { return n.State != string(machine.Idle) })
}

// counts reports that the node is one of the policy's fleet.
func (w *Watcher) counts(p *readPolicy, node *corev1.Node) bool {
	return p.selects(node) || p.drives(w.Reader.RecordOf(node))
}

// dormant reports that a pass would do nothing for a node, so that it is spared a place in the engine.
func (w *Watcher) dormant(policies []*readPolicy, node *corev1.Node) bool {
	if !Involved(node) {
		return true
	}
	if recorded(node) || asked(node.Annotations, own.RetryAnnotation) != nil || asked(node.Annotations, own.AbortAnnotation) != nil {
		return false
	}
	driver, seen := w.Reader.driver(policies, node), Read(node)
	return node.Annotations[api.PinnedVersionAnnotation] == pin(driver, seen) &&
		(driver == nil || seen.Markers.Resting() && seen.Markers.Available != "true")
}

// PolicyChanged takes a version of a policy.
func (w *Watcher) PolicyChanged(name string, before, after *Policy) {
	if after == nil {
		w.Reader.specs.drop(name)
		w.Rollouts.Deleted(name)
	} else {
		w.Rollouts.Changed(name, RolloutObjectOf(after))
	}
	// The start of a deletion raises the generation too.
	if before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation ||
		informers.Unreadable(before) != nil || informers.Unreadable(after) != nil {
		for _, node := range w.NodeKeys(nil) {
			w.Nodes.Wake(node)
		}
		for _, policy := range w.RolloutKeys() {
			w.WakeRollout(policy)
		}
	}
}

// FencingChanged says that a remediation of the node has appeared or gone.
func (w *Watcher) FencingChanged(name string) {
	node := w.Caches.Node(name)
	if node == nil {
		return
	}
	if recorded(node) {
		w.Nodes.Wake(name)
	}
	for _, p := range w.Reader.policies(w.Caches.Policies()) {
		if !calm(p.Policy) && w.counts(p, node) {
			w.WakeRollout(p.Name)
		}
	}
}

// Reconsider says that the ledger or its rules have changed. The rollouts wake their nodes.
func (w *Watcher) Reconsider() {
	for _, policy := range w.Caches.Policies() {
		if !calm(policy) {
			w.WakeRollout(policy.Name)
		}
	}
}

// NodeKeys names the nodes that need a pass, given the ledger's claims.
func (w *Watcher) NodeKeys(claims []disruption.Claim) (names []string) {
	policies := w.Reader.policies(w.Caches.Policies())
	for _, node := range w.Caches.Nodes() {
		if !w.dormant(policies, node) {
			names = append(names, node.Name)
		}
	}
	// A claim is made before its commit, so its Node may be gone without a trace.
	for _, claim := range claims {
		if claim.Kind == disruption.Updates {
			names = append(names, claim.Holder)
		}
	}
	return names
}

// RolloutKeys names the policies.
func (w *Watcher) RolloutKeys() (names []string) {
	for _, policy := range w.Caches.Policies() {
		names = append(names, policy.Name)
	}
	return names
}

// HighestEpoch is that of the cached records.
func (w *Watcher) HighestEpoch() (epoch uint64) {
	for _, node := range w.Caches.Nodes() {
		if record := w.Reader.RecordOf(node); record != nil {
			epoch = max(epoch, record.Epoch)
		}
	}
	for _, policy := range w.Caches.Policies() {
		if record := RolloutRecordOf(policy); record != nil {
			epoch = max(epoch, record.Epoch)
		}
	}
	return epoch
}
