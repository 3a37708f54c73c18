package explain

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	updateapi "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/internal/admin/view"
)

// Rollout is a policy and what it makes of its nodes.
type Rollout struct {
	Policy *updateapi.NodeUpdatePolicy
	Plan   view.Plan
	Claims []disruption.Claim
	Budget view.Budget
}

type turn struct {
	view.Turn
	of *Rollout
}

func (r *Rollout) object() string { return "NodeUpdatePolicy/" + r.Policy.Name }

func (r *Rollout) attention() []view.Attention { return nil }

// Plans has one for each policy.
func (e *Explainer) Plans(ctx context.Context) (plans []view.Plan, err error) {
	s, err := e.scene(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range s.Rollouts {
		plans = append(plans, r.Plan)
	}
	return plans, nil
}

func (s *scene) indexTurns() {
	slices.SortFunc(s.Rollouts, func(a, b Rollout) int { return strings.Compare(a.Policy.Name, b.Policy.Name) })
	s.turns = map[string][]turn{}
	for i, r := range s.Rollouts {
		for _, t := range r.Plan.Nodes {
			s.turns[t.Name] = append(s.turns[t.Name], turn{t, &s.Rollouts[i]})
		}
	}
}

func (s *scene) update(string, *corev1.Node) []finding {
	idle, isIdle := s.idle(updateFlow)
	if !isIdle {
		idle.Reason, idle.Summary = "NotSelected", "no NodeUpdatePolicy selects it"
	}
	return []finding{idle}
}

func (past) enrichUpdates(found []finding) []finding { return found }
