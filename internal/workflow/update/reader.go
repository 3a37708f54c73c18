package update

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/internal/engine"
	"node-orchestrator.dev/orchestrator/internal/updatepolicy"
)

// reader turns objects into a rollout's terms. Each plan goes through every
// node, so it remembers what it has made of each version. Its zero value is ready.
type reader struct {
	mu    sync.Mutex
	nodes map[string]readNode
	specs map[string]*readPolicy
}

type readNode struct {
	source *corev1.Node
	member rollout.Member
}

// readPolicy is one version of a policy. If invalid is set, it selects nothing.
type readPolicy struct {
	*Policy
	spec    updatepolicy.Spec
	invalid error
}

func (r *reader) policy(policy *Policy) *readPolicy {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.specs[policy.Name]
	if known != nil && known.UID == policy.UID && known.Generation == policy.Generation && policy.Generation != 0 {
		return &readPolicy{policy, known.spec, known.invalid}
	}
	read := &readPolicy{Policy: policy}
	read.spec, read.invalid = updatepolicy.Parse(policy.Spec)
	if r.specs == nil {
		r.specs = map[string]*readPolicy{}
	}
	r.specs[policy.Name] = read
	return read
}

func (r *reader) policies(policies []*Policy) []*readPolicy {
	read := make([]*readPolicy, len(policies))
	for i, policy := range policies {
		read[i] = r.policy(policy)
	}
	slices.SortFunc(read, func(a, b *readPolicy) int { return cmp.Compare(a.Name, b.Name) })
	return read
}

// member is what a Node says of itself.
func (r *reader) member(node *corev1.Node) rollout.Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.nodes[node.Name]
	if known.source == node {
		return known.member
	}
	m := rollout.Member{Name: node.Name, Node: Read(node), State: machine.Idle, Undriven: incompatible(node)}
	record, damage := engine.Decode(machine.Machine(), ObjectOf(node))
	if damage != nil {
		m.Undriven = machine.Obstacle{Reason: reasonUnreadable, Message: damage.Error()}
	}
	switch {
	case record != nil:
		m.State, m.Data, m.Doing, m.Since = record.State, record.Data, record.Reason, record.Since
	case known.source != nil && known.source.UID == node.UID:
		// A checkpoint that was removed or damaged is about to be put back, and counts meanwhile.
		m.State, m.Data, m.Doing, m.Since = known.member.State, known.member.Data, known.member.Doing, known.member.Since
	}
	if !m.Undriven.Stands() && observing(node) {
		message := "the agent only observes, and has no update to report"
		if m.Markers.Available == "true" {
			message = "the agent only observes; otherwise it would install " + cmp.Or(m.Offered, "an update")
		}
		m.Undriven = machine.Obstacle{Reason: reasonObserving, Message: message}
	}
	if !Involved(node) {
		return m // Nobody would tell us to forget it.
	}
	if r.nodes == nil {
		r.nodes = map[string]readNode{}
	}
	r.nodes[node.Name] = readNode{node, m}
	return m
}

func (r *reader) forgetNode(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.nodes, name)
}

func (r *reader) forgetPolicy(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.specs, name)
}

const (
	reasonUnreadable = "CheckpointUnreadable"
	reasonObserving  = "AgentObserving"
	reasonConflict   = "PolicyConflict"
)

func (p *readPolicy) selects(node *corev1.Node) bool {
	return p.invalid == nil && p.DeletionTimestamp == nil && p.spec.Selector.Matches(labels.Set(node.Labels))
}

func selecting(policies []*readPolicy, node *corev1.Node) (found []*readPolicy) {
	for _, p := range policies {
		if p.selects(node) {
			found = append(found, p)
		}
	}
	return found
}

// world is what a fleet is made from.
type world struct {
	policies []*readPolicy
	nodes    []*corev1.Node
	fenced   func(node string) bool
	domain   func(*corev1.Node) string
	ownNode  string
	now      time.Time
}

// fleet gathers the nodes that p selects, and those that are still under way for it.
func (r *reader) fleet(p *readPolicy, w world) rollout.Fleet {
	f := rollout.Fleet{Spec: p.rolloutSpec(w.now), OwnNode: w.ownNode, Now: w.now, Record: rollout.Record{State: rollout.Idle}}
	if record := RolloutRecordOf(p.Policy); record != nil {
		f.Record = *record
	}
	// A Member is large, so the Nodes are picked and sorted before any is made.
	nodes := slices.DeleteFunc(slices.Clone(w.nodes), func(node *corev1.Node) bool { return !Involved(node) && !p.selects(node) })
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	f.Members = make([]rollout.Member, 0, len(nodes))
	for _, node := range nodes {
		m, selected := r.member(node), p.selects(node)
		if !selected && (!machine.Underway(m.State) || m.Data.Attempt.PolicyUID != string(p.UID)) {
			continue
		}
		if rivals := selecting(w.policies, node); len(rivals) > 1 {
			m.Undriven = conflict(rivals)
		}
		m.Fenced, m.Domain = w.fenced(node.Name), w.domain(node)
		m.Candidate = selected && p.spec.CanarySelector.Matches(labels.Set(node.Labels))
		f.Members = append(f.Members, m)
	}
	return f
}

func conflict(rivals []*readPolicy) machine.Obstacle {
	names := make([]string, len(rivals))
	for i, p := range rivals {
		names[i] = p.Name
	}
	return machine.Obstacle{Reason: reasonConflict, Message: fmt.Sprintf("policies %s all select the node, so none updates it", strings.Join(names, " and "))}
}

func (p *readPolicy) rolloutSpec(now time.Time) rollout.Spec {
	spec := rollout.Spec{
		Name: p.Name, UID: string(p.UID), MaxUnavailable: p.spec.MaxUnavailable, Canaries: p.spec.Canaries, Soak: p.spec.Soak, Pinned: p.Spec.Version,
	}
	if pause := p.Spec.Pause; pause != nil {
		spec.Pause = &disruption.Pause{By: pause.By, Reason: pause.Reason}
	}
	if p.invalid == nil {
		spec.WindowStart, spec.WindowEnd = p.spec.Windows.At(now)
	}
	return spec
}

func (w *Workflow) fleet(p *readPolicy) rollout.Fleet {
	return w.reader.fleet(p, world{
		policies: w.reader.policies(w.Caches.Policies()), nodes: w.Caches.Nodes(),
		fenced: w.Caches.Fenced, domain: w.Caches.Domain, ownNode: w.OwnNode, now: w.Clock.Now(),
	})
}
