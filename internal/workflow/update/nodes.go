package update

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/internal/engine"
	"node-orchestrator.dev/orchestrator/internal/workflow"
)

// Nodes is the engine's ports for the update machine. Its keys are the Nodes' names.
type Nodes struct{ *Workflow }

// nodeSubject is one version of one Node.
type nodeSubject struct {
	*Workflow
	node *corev1.Node
	// live says that node came from the API server in this pass, not from a cache.
	live bool

	// Facts leaves these for Commit and Publish. policy is the node's driver, or nil.
	policy *readPolicy
	pool   *disruption.Pool
}

// Observe implements engine.Ports.
func (n Nodes) Observe(ctx context.Context, name string, live bool) (engine.Subject[machine.Data, machine.Facts, machine.Effect], error) {
	node := n.Caches.Node(name)
	if live = live || node == nil; live {
		var err error
		if node, err = n.API.GetNode(ctx, name); node == nil {
			return nil, err
		}
	}
	return &nodeSubject{Workflow: n.Workflow, node: node, live: live}, nil
}

// Forget implements engine.Ports. A Node that takes over the name inherits neither claim nor Lease.
func (n Nodes) Forget(ctx context.Context, name string, last *machine.Record) error {
	n.notes.records.drop(name)
	n.notes.next.drop(name)
	n.notes.leased.drop(name)
	leased := last != nil && (last.Data.Lease || last.Effect != nil && last.Effect.Kind == machine.ReleaseLease)
	if len(n.Ledger.HeldBy(disruption.Updates, name)) == 0 && !leased {
		return nil
	}
	successor, err := n.API.GetNode(ctx, name)
	if err != nil {
		return err
	}
	if successor == nil || successor.Labels[ClaimLabel] == "" {
		if err := n.Leases.Release(ctx, name); err != nil {
			return err
		}
	}
	return workflow.ReleaseClaims(ctx, n.Ledger, disruption.Updates, name, func(c disruption.Claim) bool { return successor != nil && c.UID == string(successor.UID) })
}

// Perform implements engine.Ports.
func (n Nodes) Perform(ctx context.Context, name string, record machine.Record) fsm.Result {
	effect := *record.Effect
	if effect.Kind == machine.Drain {
		n.notes.blockers.set(name, "")
		defer n.notes.blockers.drop(name)
	}
	err := cmp.Or(n.Clock.Sleep(ctx, effect.Delay), n.Leader.Leading())
	switch {
	case err != nil:
	case effect.Kind == machine.ReleaseLease:
		err = n.Leases.Release(ctx, name)
	default:
		var holder string
		if holder, err = n.drain(ctx, name, record); holder != "" {
			return fsm.Result{Outcome: fsm.Failed, Code: machine.LeaseTaken, Detail: leaseTaken(holder)}
		}
	}
	if err != nil {
		return fsm.Result{Outcome: fsm.Failed, Detail: fmt.Sprintf("%.1000s", err)}
	}
	return fsm.Result{Outcome: fsm.OK}
}

// drain empties the node, and only then takes its Lease: until the reboot, a health check may have it.
func (n Nodes) drain(ctx context.Context, name string, record machine.Record) (otherHolder string, err error) {
	attempt := record.Data.Attempt
	policy := n.Caches.Policy(attempt.Policy)
	if policy == nil {
		return "", fmt.Errorf("policy %s is gone", attempt.Policy)
	}
	p := n.Reader.policy(policy)
	if p.invalid != nil {
		return "", p.invalid
	}
	err = n.Drainer.Drain(ctx, name, p.spec.Drain, func(blockers string) {
		n.notes.blockers.set(name, blockers)
		n.WakeRollout(attempt.Policy)
	})
	if err == nil {
		err = n.catchUp(ctx, name, record)
	}
	if err != nil {
		return "", err
	}
	return n.Leases.Hold(ctx, name, record.UID, record.Effect.Lease)
}

func (s *nodeSubject) Object() engine.Object { return ObjectOf(s.node) }

func (s *nodeSubject) Commit(ctx context.Context, previous, next machine.Record, checkpoint string) error {
	if err := s.claim(ctx, previous, next); err != nil {
		return err
	}
	patch := patchOf(machine.ChangeOf(previous, next))
	patch.Annotations[own.CheckpointAnnotation], patch.Labels[ClaimLabel] = &checkpoint, flag(next.Data.Claim)
	if next.Seq == previous.Seq {
		return s.write(ctx, patch)
	}
	switch next.Event {
	case machine.OnRetry:
		patch.Annotations[own.RetryAnnotation] = nil
	case machine.OnAbort, machine.OnDecline:
		patch.Annotations[own.AbortAnnotation] = nil
	case machine.OnReboot:
		if err := s.Leader.Leading(); err != nil {
			return err
		}
		patch.Annotations[own.ApproveQuorumRiskAnnotation] = nil // An approval is for one reboot.
	}
	if err := s.write(ctx, patch); err != nil {
		return err
	}
	s.announce(next)
	return nil
}

// Publish also does the two writes that need no record: it greets a new agent, and tells it the pinned version.
func (s *nodeSubject) Publish(ctx context.Context, record machine.Record) error {
	if err := s.settle(ctx, record); err != nil {
		return err
	}
	patch, seen := patchOf(machine.Change{}), Read(s.node)
	if s.policy != nil && record.State == machine.Idle && seen.Markers.Blank() {
		patch = patchOf(machine.Change{Markers: machine.Fresh()})
	}
	if pinned := pin(s.policy, seen); s.node.Annotations[api.PinnedVersionAnnotation] != pinned {
		patch.Annotations[api.PinnedVersionAnnotation] = unlessEmpty(pinned)
	}
	if len(patch.Annotations) == 0 {
		return nil
	}
	return s.write(ctx, patch)
}

func (s *nodeSubject) Unreadable(_ context.Context, cause error) error {
	s.Events.Event(reference(s.node), corev1.EventTypeWarning, reasonUnreadable, fmt.Sprintf(
		"%v. The node is not updated. Uncordon it if need be, and remove the annotation %s", cause, own.CheckpointAnnotation))
	return nil
}

func (s *nodeSubject) write(ctx context.Context, patch Patch) error {
	written, err := s.API.PatchNode(ctx, s.node, patch)
	if err == nil {
		s.node, s.live = written, true
	}
	return err
}
