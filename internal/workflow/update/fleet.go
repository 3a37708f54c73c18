package update

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
)

// This file turns a policy and the Nodes into a rollout's terms.

const (
	reasonUnreadable = "CheckpointUnreadable"
	reasonObserving  = "AgentObserving"
	reasonConflict   = "PolicyConflict"
)

// unrecorded stands in for the record of every node that has none.
var unrecorded = &machine.Record{State: machine.Idle}

// world is what a fleet is made from.
type world struct {
	reader   *Reader
	policies []*readPolicy
	nodes    []*corev1.Node
	fenced   func(node string) bool
	domain   func(*corev1.Node) string
	ownNode  string
	now      time.Time
	// last, if set, has the last record seen on each node.
	last *jotter[*machine.Record]
}

func (w *Workflow) fleet(p *readPolicy) rollout.Fleet {
	return world{
		reader: w.Reader, policies: w.Reader.policies(w.Caches.Policies()), nodes: w.Caches.Nodes(),
		fenced: w.Caches.Fenced, domain: w.Caches.Domain, ownNode: w.OwnNode, now: w.Clock.Now(), last: &w.notes.records,
	}.fleet(p)
}

// fleet gathers the nodes that p selects, and those that are still under way for it.
func (w world) fleet(p *readPolicy) rollout.Fleet {
	f := rollout.Fleet{Spec: p.rolloutSpec(w.now), OwnNode: w.ownNode, Now: w.now, Record: rollout.Record{State: rollout.Idle}}
	if record := RolloutRecordOf(p.Policy); record != nil {
		f.Record = *record
	}
	// A Member is large, so the Nodes are picked and sorted before any is made.
	type pick struct {
		name     string
		node     *corev1.Node
		selected bool
	}
	picks := make([]pick, 0, len(w.nodes))
	for _, node := range w.nodes {
		if selected := p.selects(node); selected || Involved(node) && w.underway(p, node) {
			picks = append(picks, pick{node.Name, node, selected})
		}
	}
	slices.SortFunc(picks, func(a, b pick) int { return strings.Compare(a.name, b.name) })
	f.Members = make([]rollout.Member, len(picks))
	for i, pick := range picks {
		m := w.member(pick.node)
		if len(w.policies) > 1 {
			m.Undriven = cmp.Or(conflict(selecting(w.policies, pick.node)), m.Undriven)
		}
		m.Fenced, m.Domain = w.fenced(pick.name), w.domain(pick.node)
		m.Candidate = pick.selected && p.spec.CanarySelector.Matches(labels.Set(pick.node.Labels))
		f.Members[i] = m
	}
	return f
}

func (w world) underway(p *readPolicy, node *corev1.Node) bool {
	record, _ := w.record(node)
	return p.drives(record)
}

// drives reports that the record, which may be nil, is of an attempt that takes up one of the policy's slots.
func (p *readPolicy) drives(record *machine.Record) bool {
	return record != nil && machine.Underway(record.State) && record.Data.Attempt.PolicyUID == string(p.UID)
}

// record never returns nil.
func (w world) record(node *corev1.Node) (_ *machine.Record, damage error) {
	record, damage := w.reader.decode(node)
	if w.last != nil {
		if record != nil {
			w.last.set(node.Name, record)
		} else if last, found := w.last.get(node.Name); found && last.UID == string(node.UID) {
			record = last // A checkpoint that was removed or damaged is about to be put back, and counts meanwhile.
		}
	}
	return cmp.Or(record, unrecorded), damage
}

// member is what a Node says of itself.
func (w world) member(node *corev1.Node) rollout.Member {
	record, damage := w.record(node)
	m := rollout.Member{
		Name: node.Name, Node: Read(node), Undriven: w.reader.incompatible(node),
		State: record.State, Data: &record.Data, Doing: record.Reason, Since: record.Since,
	}
	if damage != nil {
		m.Undriven = machine.Obstacle{Reason: reasonUnreadable, Message: damage.Error()}
	}
	if !m.Undriven.Stands() && observing(node) {
		message := "the agent only observes, and has no update to report"
		if m.Markers.Available == "true" {
			message = "the agent only observes; otherwise it would install " + cmp.Or(m.Offered, "an update")
		}
		m.Undriven = machine.Obstacle{Reason: reasonObserving, Message: message}
	}
	return m
}

// conflict stands if more than one policy selects a node.
func conflict(rivals []*readPolicy) machine.Obstacle {
	if len(rivals) < 2 {
		return machine.Obstacle{}
	}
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
