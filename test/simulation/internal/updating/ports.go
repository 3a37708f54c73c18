package updating

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/internal/engine"
	"node-orchestrator.dev/orchestrator/internal/notice"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
	"node-orchestrator.dev/orchestrator/internal/workflow/update"
	"node-orchestrator.dev/orchestrator/test/simulation/internal/world"
)

type (
	nodePorts    = engine.Ports[machine.Data, machine.Facts, machine.Effect]
	nodeSubject  = engine.Subject[machine.Data, machine.Facts, machine.Effect]
	rolloutPorts = engine.Ports[rollout.Data, rollout.Facts, rollout.Effect]
)

// ports is the world as one process's update.Workflow sees it.
type ports struct {
	*Updating
	p        *world.Process
	policies *world.Cache[*update.Policy]
	crs      *world.Cache[*remediation.CR]
	loop     *world.Loop[machine.Data, machine.Facts, machine.Effect]
	governor *world.Loop[rollout.Data, rollout.Facts, rollout.Effect]

	term     *world.Term
	workflow *update.Workflow
}

// Attach implements world.Workflow, with the wiring of internal/service.
func (u *Updating) Attach(p *world.Process) {
	if u.Off {
		return
	}
	s := &ports{Updating: u, p: p, policies: u.Policies.Watch(p), crs: u.fencing.CRs.Watch(p)}
	s.governor = world.Drive(p, world.Binding[rollout.Data, rollout.Facts, rollout.Effect]{
		Machine: rollout.Machine(), Reconsider: s.reconsider,
		Ports: func(t *world.Term) rolloutPorts { return update.Rollouts{Workflow: s.workflowOf(t)} },
		Keys:  func(*world.Term) []string { return s.policyNames() },
	})
	s.loop = world.Drive(p, world.Binding[machine.Data, machine.Facts, machine.Effect]{
		Machine: machine.Machine(), Claims: s.claims,
		Ports: func(t *world.Term) nodePorts { return traced{update.Nodes{Workflow: s.workflowOf(t)}, s} },
		Keys: func(t *world.Term) []string {
			names := s.involved()
			for _, claim := range t.Ledger.Claims() {
				if claim.Kind == disruption.Updates {
					names = append(names, claim.Holder)
				}
			}
			return names
		},
	})
	p.Nodes.OnUpdate(s.nodeChanged)
	s.policies.OnUpdate(s.policyChanged)
	s.crs.OnUpdate(func(_ string, before, after *remediation.CR) {
		for _, cr := range []*remediation.CR{before, after} {
			if cr == nil || before != nil && after != nil && before.UID == after.UID {
				continue
			}
			if node := p.Nodes.Get(remediation.NodeOf(cr)); node != nil && update.Involved(node) {
				s.loop.Wake(node.Name)
			}
			s.reconsider()
		}
	})
}

func (s *ports) workflowOf(t *world.Term) *update.Workflow {
	if s.term != t {
		s.term, s.workflow = t, &update.Workflow{
			Caches: caches{s}, API: s, Leases: s, Drainer: s, Gate: s, Events: s, Notices: s, Ledger: t.Ledger, Leader: s.p, Clock: s.p,
			WakeNode: s.loop.Wake, WakeRollout: s.governor.Wake, OwnNode: s.p.Replica.Node,
		}
	}
	return s.workflow
}

func (s *ports) claims(live bool) ([]disruption.Claim, uint64) {
	if live {
		return update.ClaimsOf(slices.DeleteFunc(s.w.Nodes.List(), func(n *corev1.Node) bool { return n.Labels[update.ClaimLabel] == "" }))
	}
	claims, epoch := update.ClaimsOf(s.p.Nodes.List())
	for _, policy := range s.policies.List() {
		if record := update.RolloutRecordOf(policy); record != nil {
			epoch = max(epoch, record.Epoch)
		}
	}
	return claims, epoch
}

func (s *ports) nodeChanged(name string, before, after *corev1.Node) {
	if before != nil && after != nil && before.UID == after.UID && update.Read(before) == update.Read(after) &&
		maps.Equal(before.Labels, after.Labels) && maps.Equal(before.Annotations, after.Annotations) {
		return
	}
	switch {
	case (before == nil || !update.Involved(before)) && (after == nil || !update.Involved(after)):
	case after == nil:
		s.loop.Deleted(name)
	default:
		s.loop.Changed(name, update.ObjectOf(after))
	}
	s.reconsider()
}

func (s *ports) policyChanged(name string, before, after *update.Policy) {
	if after == nil {
		s.governor.Deleted(name)
	} else {
		s.governor.Changed(name, update.RolloutObjectOf(after))
	}
	if before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation {
		for _, node := range s.involved() {
			s.loop.Wake(node)
		}
		s.reconsider()
	}
}

func (s *ports) involved() (names []string) {
	for _, node := range s.p.Nodes.List() {
		if update.Involved(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (s *ports) policyNames() (names []string) {
	for _, policy := range s.policies.List() {
		names = append(names, policy.Name)
	}
	return names
}

func (s *ports) reconsider() {
	for _, name := range s.policyNames() {
		s.governor.Wake(name)
	}
}

// pass is what was so when a node's pass began. What happened later may have been missed; what the process knew by then may not.
type pass struct {
	began time.Duration
	// cached are the process's Nodes, and policy is the true one.
	cached []*corev1.Node
	policy *update.Policy
	// halts are those whose cause the process had seen.
	halts []*halt
	next  machine.Record
}

type (
	passKey   struct{}
	effectKey struct{}
)

type traced struct {
	nodePorts
	s *ports
}

type tracedSubject struct {
	nodeSubject
	pass pass
}

func (t traced) Observe(ctx context.Context, key string, live bool) (nodeSubject, error) {
	s := t.s
	start := pass{began: s.w.Now(), cached: s.p.Nodes.List(), policy: s.Policies.Get(PolicyName), halts: s.knownHalts()}
	subject, err := t.nodePorts.Observe(ctx, key, live)
	if subject == nil {
		return nil, err
	}
	return tracedSubject{subject, start}, err
}

func (t tracedSubject) Commit(ctx context.Context, previous, next machine.Record, checkpoint string) error {
	t.pass.next = next
	return t.nodeSubject.Commit(context.WithValue(ctx, passKey{}, t.pass), previous, next, checkpoint)
}

func (t traced) Perform(ctx context.Context, key string, record machine.Record) fsm.Result {
	t.s.checkEffect(record)
	return t.nodePorts.Perform(context.WithValue(ctx, effectKey{}, record), key, record)
}

type caches struct{ s *ports }

func (c caches) Node(name string) *corev1.Node     { return c.s.p.Nodes.Get(name) }
func (c caches) Nodes() []*corev1.Node             { return c.s.p.Nodes.List() }
func (c caches) Policy(name string) *update.Policy { return c.s.policies.Get(name) }
func (c caches) Policies() []*update.Policy        { return c.s.policies.List() }
func (caches) Domain(node *corev1.Node) string     { return node.Labels[corev1.LabelTopologyZone] }

func (c caches) Fenced(node string) bool {
	return slices.ContainsFunc(c.s.crs.List(), func(cr *remediation.CR) bool { return remediation.NodeOf(cr) == node })
}

func (s *ports) Event(_ runtime.Object, _, _, message string) { s.w.Shown("an event", message) }
func (s *ports) Send(_ api.Notify, n notice.Notice)           { s.w.Shown("a notice", n.Text) }

func checkpointOf(patch update.Patch) bool { return patch.Annotations[own.CheckpointAnnotation] != nil }
