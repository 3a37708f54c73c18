package update

import (
	"cmp"
	"context"
	"slices"
	"time"

	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/internal/engine"
)

func (s *nodeSubject) Facts(ctx context.Context, record machine.Record) (machine.Facts, error) {
	facts := machine.Facts{
		Node: Read(s.node), Retry: asked(s.node.Annotations, own.RetryAnnotation), Abort: asked(s.node.Annotations, own.AbortAnnotation),
	}
	facts.Domain = s.Caches.Domain(s.node)
	s.policy = s.Reader.driver(s.Reader.policies(s.Caches.Policies()), s.node)
	// An agent that only observes is greeted, so that it reports, but gets no order.
	if s.policy == nil || observing(s.node) {
		return facts, nil
	}
	spec := s.policy.spec
	facts.Policy = &machine.Policy{
		Name: s.policy.Name, UID: string(s.policy.UID),
		Step: spec.StepTimeout, Exclude: spec.Exclude, Drain: spec.DrainTimeout, Reboot: spec.RebootTimeout, Backoff: spec.Backoff,
	}
	switch state := record.State; {
	case state == machine.Waiting:
		facts.Permit = s.permit(ctx)
	case state == machine.Soaking && record.Data.Wait.Remaining(s.Clock.Now()) == 0:
		if v := s.query(ctx, s.policy, record.Data.Wait.At); v.err == nil {
			facts.Gate = &v.firing
		} else {
			s.WakeRollout(s.policy.Name) // Its status says why the soak goes on.
		}
	case machine.Stoppable(state):
		return facts, s.obstacles(ctx, record, &facts)
	case state == machine.Rebooting && (facts.Markers.Untaken() || facts.Markers.Performed()):
		var err error
		facts.Hold, err = s.secondThoughts(ctx, record.Data.Attempt)
		return facts, err
	}
	return facts, nil
}

// permit works the plan out afresh, since the one that woke us may be outdated.
func (s *nodeSubject) permit(ctx context.Context) *machine.Permit {
	if _, next := s.notes.next.get(s.node.Name); !next {
		return nil
	}
	verdicts := s.plan(ctx, s.policy, s.fleet(s.policy), s.node.Name).Verdicts
	if i := slices.IndexFunc(verdicts, func(v rollout.Verdict) bool { return v.Name == s.node.Name }); i >= 0 && verdicts[i].Permit != nil {
		// The plan is for the version that the cache shows.
		if verdicts[i].Offered == Read(s.node).Offered {
			s.pool = verdicts[i].Pool
			return verdicts[i].Permit
		}
	}
	s.notes.next.drop(s.node.Name)
	s.WakeRollout(s.policy.Name)
	return nil
}

// obstacles finds out whether an attempt that can still be stopped should be.
func (s *nodeSubject) obstacles(ctx context.Context, record machine.Record, facts *machine.Facts) error {
	name, attempt := s.node.Name, record.Data.Attempt
	if s.Caches.Fenced(name) {
		facts.Stop = machine.Obstacle{Reason: "Remediating", Message: "a remediation has taken the node over"}
		return nil
	}
	// No hold counts while the agent is at work.
	if m := facts.Markers; m.Wanted != m.Active || m.Progress != machine.Ready {
		return nil
	}
	_, evicting := s.notes.blockers.get(name)
	lastCall := record.State == machine.Draining && !evicting
	cordoning := record.State == machine.Performing || record.State == machine.Excluding && record.Data.Wait.Remaining(s.Clock.Now()) == 0
	// Caches wake; live reads authorise.
	if lastCall || cordoning {
		generation := s.policy.Generation
		var err error
		if facts.Stop, err = s.readPolicy(ctx); facts.Stop.Stands() || err != nil {
			return err
		}
		if s.policy.Generation != generation {
			return engine.ErrStale // The other facts are of the cached spec.
		}
	}
	if lastCall {
		// The order's compare-and-swap proves that the cordon has held since before this.
		left, err := s.Drainer.Remaining(ctx, name, s.policy.spec.Drain)
		facts.Drained = err == nil && len(left) == 0 // After an error the drain is repeated, and reports it.
	}

	fleet := s.fleet(s.policy)
	s.pool, facts.WindowEnd = fleet.Pool(), fleet.Spec.WindowEnd
	facts.Hold = cmp.Or(fleet.Hold(name, attempt.To), s.refusal(s.node, attempt, s.pool))
	// Alerts that our own drain raises must not stop it, so the gate has its last say before the cordon.
	if cordoning && !facts.Hold.Stands() {
		facts.Hold = cmp.Or(s.query(ctx, s.policy, time.Time{}).obstacle(), s.blockingPods(ctx, s.policy, name).obstacle(name))
	}
	return nil
}
