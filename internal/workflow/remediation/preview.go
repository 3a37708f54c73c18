package remediation

import (
	"context"

	"node-orchestrator.dev/orchestrator/fsm"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
	"node-orchestrator.dev/orchestrator/informers"
)

// Preview is the first step that a remediation would take.
type Preview struct {
	State  fsm.State
	Reason string
	Data   machine.Data
	Audit  fsm.Audit
	// Claim is what it would ask of the ledger.
	Claim disruption.Claim
}

// Preview decides as if cr had no record. It only reads, and contacts no
// device: of the Ledger it needs Check, and of the Leader HandOver.
func (w *Workflow) Preview(ctx context.Context, cr *CR) (Preview, error) {
	m, s := machine.Machine(), &subject{Workflow: w, key: informers.Key(cr), cr: cr}
	defer w.resolved.forget(s.key)
	record := machine.Record{UID: string(cr.UID), State: m.Table.Initial()}
	facts, err := s.Facts(ctx, record)
	if err != nil {
		return Preview{}, err
	}
	step := m.Decide(record, facts, nil, w.Clock.Now())
	if step.Event == "" {
		return Preview{State: record.State}, nil
	}
	state, err := m.Table.Next(record.State, step.Event)
	return Preview{State: state, Reason: step.Reason, Data: step.Data, Audit: step.Audit, Claim: claimOn(cr, step.Data.Target)}, err
}
