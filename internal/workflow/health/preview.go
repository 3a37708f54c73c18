package health

import (
	"context"

	machine "node-orchestrator.dev/orchestrator/fsm/health"
)

// Preview says what a check would do now. memory is what the previous call
// returned. It only reads, and needs Caches, API, Power, Witness and Now.
func (w *Workflow) Preview(ctx context.Context, check *Check, memory machine.Data) ([]machine.Intent, machine.Data, error) {
	facts, err := (&subject{Workflow: w, check: check}).Facts(ctx, machine.Record{})
	if err != nil {
		return nil, memory, err
	}
	intents, memory := machine.Preview(memory, facts, w.Now())
	return intents, memory, nil
}
