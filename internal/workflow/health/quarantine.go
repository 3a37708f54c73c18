package health

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"node-orchestrator.dev/orchestrator/actions/node"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/health"
)

// This file applies the fence limit.

// count notes a fence on its Node, once. One past the limit swaps the node's
// fences for a taint in one write, so that lifting the taint gives it a fresh count.
func (j job) count(ctx context.Context, a machine.Action) error {
	if j.policy.FenceCount == 0 {
		return errors.New("the fence limit is no longer known") // Without its period, every earlier fence would be dropped.
	}
	fence, tainted := a.At.Time(), false
	err := j.mark(ctx, a, func(m *node.Marks) {
		earlier := slices.DeleteFunc(fencesIn(m.Annotations), func(at time.Time) bool {
			return at.Equal(fence) || j.Now().Sub(at) >= j.policy.FencePeriod
		})
		switch tainted = false; {
		case slices.ContainsFunc(m.Taints, isQuarantine):
		case j.policy.Exhausted(earlier, j.Now()):
			tainted, m.Taints = true, append(m.Taints, corev1.Taint{Key: own.QuarantineTaint, Effect: corev1.TaintEffectNoSchedule})
			delete(m.Annotations, own.FencesAnnotation)
		default:
			var kept []string
			for _, at := range append(earlier, fence) {
				kept = append(kept, at.Format(time.RFC3339Nano))
			}
			m.Annotations[own.FencesAnnotation] = strings.Join(kept, ",")
		}
	})
	if err == nil && tainted {
		j.event(j.check, corev1.EventTypeWarning, "NodeQuarantined",
			"Node %[1]s has failed again after %[2]d fences within %[3]s. It is fenced once more, and then kept out of service. "+
				"To lift this: kubectl taint node %[1]s %[4]s-",
			a.Node, j.policy.FenceCount, j.policy.FencePeriod, own.QuarantineTaint)
	}
	return err
}

// occupied reports whether the node has a pod that a fence would let run elsewhere.
func (w *Workflow) occupied(ctx context.Context, name string) (bool, error) {
	pods, err := w.API.ListPods(ctx, name)
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !node.Resident(&pod) && !node.Finished(&pod) }), err
}

// vacancies holds, by node, the start of a failure in which it was found without workloads. It may stay down for months.
type vacancies struct {
	mu    sync.Mutex
	since map[string]time.Time
}

func (v *vacancies) has(n *machine.Node) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	since, found := v.since[n.Name]
	return found && since.Equal(n.Since)
}

func (v *vacancies) add(n *machine.Node) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.since == nil {
		v.since = map[string]time.Time{}
	}
	v.since[n.Name] = n.Since
}

// findOccupied looks for workloads on the quarantined nodes that fail: they may tolerate the taint, or be older than it.
func (s *subject) findOccupied(ctx context.Context) {
	for i := range s.facts.Nodes {
		n := &s.facts.Nodes[i]
		if !n.Quarantined || !n.Selected || !n.Failing || n.Excluded || len(n.Own) > 0 || s.vacancies.has(n) {
			continue
		}
		// An error must not stop the whole check. The creation asks again, and shows it.
		occupied, err := s.occupied(ctx, n.Name)
		if n.Occupied = occupied || err != nil; !n.Occupied {
			s.vacancies.add(n)
		}
	}
}
