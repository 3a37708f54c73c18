package observer

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	machine "node-orchestrator.dev/orchestrator/fsm/health"
	"node-orchestrator.dev/orchestrator/internal/workflow/health"
	"node-orchestrator.dev/orchestrator/internal/workflow/health/cluster"
	"node-orchestrator.dev/orchestrator/store"
)

// unasked knows of no machine that is off, because an observer contacts no device.
type unasked struct{}

func (unasked) Off(string, machine.Template, []health.Suspect) map[string]bool { return nil }

// Health previews what each check would do about each node.
func Health(c *cluster.Cluster, witness health.Witness) Source {
	w := &health.Workflow{Caches: c, API: c, Power: unasked{}, Witness: witness, Now: time.Now}
	memories := map[types.UID]machine.Data{}
	return func(ctx context.Context) (findings []Finding, err error) {
		current := map[types.UID]machine.Data{}
		for _, check := range c.Checks() {
			var intents []machine.Intent
			if intents, current[check.UID], err = w.Preview(ctx, check, memories[check.UID]); err != nil {
				return nil, err
			}
			for _, intent := range intents {
				findings = append(findings, Finding{Code: intent.Code, Entry: store.Transition{
					Workflow: machine.Machine().Name, Key: check.Name, UID: string(check.UID), Node: intent.Node, Reason: intent.Text,
					Trigger: "NodeHealthCheck " + check.Name,
				}})
			}
		}
		memories = current
		return findings, nil
	}
}
