package health

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	machine "node-orchestrator.dev/orchestrator/fsm/health"
)

// Inspection is what a check makes of its nodes, worked out for people from
// the caches, by the code that decides. Making one changes nothing.
type Inspection struct {
	Check  *Check
	Record machine.Record
	// Facts and Report are empty unless Complete.
	Facts    machine.Facts
	Report   machine.Report
	Complete bool

	spec    spec
	valid   bool
	witness Witness
	now     time.Time
}

// Inspect looks at a check. Only a leader has caches, and with none the result is not Complete.
func Inspect(ctx context.Context, check *Check, record *machine.Record, caches Caches, witness Witness, now time.Time) Inspection {
	i := Inspection{Check: check, Record: machine.Record{State: machine.Machine().Table.Initial()}, witness: witness, now: now}
	if record != nil {
		i.Record = *record
	}
	var err error
	i.spec, err = parse(check.Spec)
	if i.valid = err == nil; caches == nil {
		return i
	}
	w := &Workflow{Caches: caches, API: noReads{}, Power: noReads{}, Witness: witness, Now: func() time.Time { return now }}
	if facts, err := (&subject{Workflow: w, check: check}).Facts(ctx, i.Record); err == nil {
		i.Facts, i.Report, i.Complete = facts, machine.Explain(i.Record, facts, now), true
	}
	return i
}

// noReads stands in for the live sources that Facts uses.
type noReads struct{ API }

func (noReads) GetObject(context.Context, Kind, string, string) (*Object, error) { return nil, nil }

func (noReads) ListPods(context.Context, string) ([]corev1.Pod, error) { return nil, nil }

func (noReads) Off(string, machine.Template, []Suspect) map[string]bool { return nil }

// Selects reports whether the check's selector matches the node.
func (i *Inspection) Selects(node *corev1.Node) bool {
	return i.spec.selector != nil && i.spec.selects(node)
}

// Stages are the check's remediations in the order in which they are tried, or none if its spec is invalid.
func (i *Inspection) Stages() []machine.Stage {
	if !i.valid {
		return nil
	}
	return i.spec.Stages
}

// Symptom names the node's unhealthy condition that falls due first, or is empty.
func (i *Inspection) Symptom(node *corev1.Node) (condition string, since, due time.Time) {
	for _, c := range node.Status.Conditions {
		for _, r := range i.spec.rules {
			if c.Type != r.kind || c.Status != r.status {
				continue
			}
			began := i.witness.Began(node, c, i.now)
			if at := began.Add(r.duration); condition == "" || at.Before(due) {
				condition, since, due = fmt.Sprintf("%s=%s", c.Type, c.Status), began, at
			}
		}
	}
	return condition, since, due
}
