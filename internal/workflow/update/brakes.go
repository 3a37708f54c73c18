package update

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/engine"
)

// This file keeps a reboot from starting against a brake that a cache has yet to show.

// Recall returns the annotations that keep the node from starting a reboot, or
// nil if it cannot be about to. Whoever has paused writes them by compare-and-swap:
// they take back an order that the agent has not taken, and make one that is on
// its way fail. An empty policy stands for all.
func Recall(node *corev1.Node, policy string) map[string]*string {
	record, seen := RecordOf(node), Read(node)
	switch {
	case node.Labels[ClaimLabel] == "", policy != "" && record != nil && record.Data.Attempt.Policy != policy:
	case seen.Markers.Untaken():
		return patchOf(machine.Recalled()).Annotations
	case seen.Markers.Performed() && seen.Cordoned:
		return touch(node)
	}
	return nil
}

// touch gives the Node a new version, and means nothing else.
func touch(node *corev1.Node) map[string]*string {
	return map[string]*string{api.TouchAnnotation: &node.ResourceVersion}
}

// catchUp returns once the cache of Nodes has shown a write that is made now, and
// so every failure, cordon and halting record before it. Reading the whole fleet
// for each reboot would cost far more.
func (n Nodes) catchUp(ctx context.Context, name string, record machine.Record) error {
	node := n.Caches.Node(name)
	if node == nil {
		return engine.ErrStale
	}
	if cached := n.Reader.RecordOf(node); cached == nil || cached.UID != record.UID || cached.Seq != record.Seq {
		return engine.ErrStale // Only while this record stands will a later commit remove the annotation.
	}
	written, err := n.API.PatchNode(ctx, node, Patch{Annotations: touch(node)})
	for pause := 2 * time.Millisecond; err == nil && !n.Caches.Delivered(written); pause = min(2*pause, time.Second) {
		if pause == time.Second {
			n.notes.blockers.set(name, "the node is drained, but our view of the other nodes is behind")
			n.WakeRollout(record.Data.Attempt.Policy)
		}
		err = n.Clock.Sleep(ctx, pause)
	}
	return err
}

// readPolicy replaces the cached policy with a live read. It returns an obstacle if that one no longer drives the node.
func (s *nodeSubject) readPolicy(ctx context.Context) (machine.Obstacle, error) {
	policy, err := s.API.GetPolicy(ctx, s.policy.Name)
	if _, unreadable := errors.AsType[*informers.UnreadableError](err); err != nil && !unreadable {
		return machine.Obstacle{}, err
	}
	if policy != nil && policy.UID == s.policy.UID {
		if live := s.Reader.policy(policy); live.selects(s.node) {
			s.policy = live
			return machine.Obstacle{}, nil
		}
	}
	return machine.Obstacle{Reason: "PolicyGone", Message: "policy " + s.policy.Name + " no longer drives this node"}, nil
}

// secondThoughts says what speaks against an order that the agent has not taken.
func (s *nodeSubject) secondThoughts(ctx context.Context, attempt machine.Attempt) (machine.Obstacle, error) {
	if gone, err := s.readPolicy(ctx); gone.Stands() || err != nil {
		return gone, err
	}
	// The ledger's Check goes by this read, so it covers the budgets too.
	if _, err := s.Ledger.Paused(ctx, disruption.Updates); err != nil {
		return machine.Obstacle{}, err
	}
	fleet := s.fleet(s.policy)
	return cmp.Or(fleet.Hold(s.node.Name, attempt.To), s.refusal(s.node, attempt, fleet.Pool())), nil
}
