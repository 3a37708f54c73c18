package observer

import (
	"cmp"
	"context"
	"time"

	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/internal/workflow/update"
	"node-orchestrator.dev/orchestrator/store"
)

// Updates previews the nodes that each policy would start.
func Updates(caches update.Caches, reader *update.Reader, paused func() bool) Source {
	return func(context.Context) (findings []Finding, _ error) {
		scene := update.Scene{Policies: caches.Policies(), Fenced: caches.Fenced, Now: time.Now()}
		if len(scene.Policies) == 0 || paused() {
			return nil, nil
		}
		scene.Nodes = caches.Nodes()
		for _, found := range reader.Inspect(scene) {
			for _, node := range found.Status.Nodes {
				if node.Reason == rollout.ReasonNext {
					findings = append(findings, Finding{Code: node.Offered, Entry: store.Transition{
						Workflow: machine.Machine().Name, Key: node.Name, Node: node.Name, Policy: "NodeUpdatePolicy " + found.Policy.Name,
						Reason: "start to install " + cmp.Or(node.Offered, "an update") + ", if the budgets and the health gate allowed it",
					}})
				}
			}
		}
		return findings, nil
	}
}
