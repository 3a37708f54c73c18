package addon

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	addons "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
	"node-orchestrator.dev/orchestrator/internal/addon/pack"
	"node-orchestrator.dev/orchestrator/internal/workflow"
)

const (
	// unreadPause is the wait after a read has failed.
	unreadPause = time.Second
	// runningRecheck covers what is not watched, such as the end of the Addon's namespace.
	runningRecheck = 30 * time.Second
)

// Facts implements engine.Subject.
func (s *subject) Facts(ctx context.Context, record machine.Record) (machine.Facts, error) {
	s.facts = machine.Facts{
		Generation: s.addon.Generation, StepDeadline: s.stepDeadline(), Deleting: s.addon.DeletionTimestamp != nil,
		Request: requestOf(s.addon), Steps: map[int]machine.Observation{},
	}
	// The flag falls before the result is stored, so a pass that has a result has facts.
	if s.cursory = record.Effect != nil && s.busy.Load(); s.cursory || record.State == machine.Removed {
		return s.facts, nil
	}
	if err := s.gather(ctx, record); err != nil {
		if errors.As(err, new(passError)) {
			return s.facts, err
		}
		return s.facts, errors.New(s.hidden.scrub(err.Error()))
	}
	s.Watcher.Watch(s.key, ownerOf(s.addon), s.read)
	s.sweep()
	return s.facts, nil
}

// passError is an error that the engine must be able to recognise, and that holds no parameter.
type passError struct{ error }

func (e passError) Unwrap() error { return e.error }

// explain puts a final error into words, and returns any other.
func (s *subject) explain(words *string, err error) error {
	if !final(err) {
		return err
	}
	*words = s.problem(err).Message
	return nil
}

func (s *subject) gather(ctx context.Context, record machine.Record) error {
	data, facts := record.Data, &s.facts
	var wanted *inputs
	var err error
	if facts.Deleting {
		err = s.gatherDeletion(ctx, data)
	} else if wanted, err = s.wanted(ctx, data); final(err) {
		s.recheckIn(lastRecheck / 6)
		err = s.explain(&facts.Refusal, err)
	}
	if err != nil {
		return err
	}

	if run := data.Run; run.Serial > 0 {
		if !s.onlyRemoves(run) {
			s.pinned, err = s.pinnedBuild(ctx, run, wanted)
		}
		if facts.Plan = s.shownShape(run); s.pinned != nil {
			facts.Plan = shapeOf(s.pinned.pkg, run.Plan)
		}
		if err == nil {
			// Nothing is applied before the status lists it, and no run replaces one whose end is not shown.
			err = s.catchUp(ctx, record)
		}
		if err := s.explain(&facts.Broken, err); err != nil {
			return err
		}
	}

	if wanted != nil && (wanted.digest != data.Run.Inputs || data.RollingBack || facts.Broken != "") {
		var recheck time.Time
		facts.Proposal, recheck, err = s.propose(ctx, data, wanted, facts.Request.Type == machine.Retry)
		if s.recheckAt(recheck); facts.Proposal != nil && facts.Proposal.Inputs == data.Run.Inputs &&
			facts.Proposal.ContentID == data.Run.ContentID && !data.RollingBack {
			facts.Proposal = nil // Starting over would meet the same obstacle.
		}
		if err := s.explain(&facts.Refusal, err); err != nil {
			return err
		}
	}
	if err := s.explain(&facts.Request.Refusal, s.checkRequest(ctx, facts.Request)); err != nil {
		return err
	}

	switch {
	case facts.Broken != "" || data.Run.Serial == 0 || facts.Deleting && data.Run.Trigger != machine.Delete:
	case data.Run.Running():
		s.observeRun(ctx, record)
	case !facts.Deleting:
		facts.Steps[machine.Repair] = s.observeRepair(ctx, data)
	}
	return s.askLedger(ctx)
}

// onlyRemoves reports whether all that is left of a run is to delete objects.
// That takes only their names, so it outlives the package.
func (s *subject) onlyRemoves(run machine.Run) bool {
	shape := s.shownShape(run)
	return run.Trigger == machine.Delete && (run.Plan == "" || len(shape.Phases) > 0 && slices.Contains(run.Runnable(shape), machine.Remove))
}

func (s *subject) gatherDeletion(ctx context.Context, data machine.Data) error {
	s.recheckIn(runningRecheck)
	if slices.ContainsFunc(s.addon.Status.Plans, func(p addons.PlanSummary) bool { return p.Name == pack.PlanCleanup }) {
		s.facts.Cleanup = pack.PlanCleanup
	}
	if slices.Contains(s.addon.Finalizers, metav1.FinalizerOrphanDependents) {
		s.facts.Abandon = "the objects are orphaned, as the deletion asked"
		return nil
	}
	// A namespace that is being deleted takes the account's permissions with it,
	// and admits no cleanup Job. Removal is tried once, and then it may go.
	terminating, err := s.API.NamespaceTerminating(ctx, s.addon.Namespace)
	if terminating {
		s.facts.Cleanup = ""
		if run := data.Run; run.Trigger == machine.Delete && (run.Plan != "" || run.Failure != nil) {
			s.facts.Abandon = "the namespace is being deleted; objects outside it may be left behind"
		}
	}
	return err
}

// observeRun looks at the steps under way, and at those that their end would let begin.
func (s *subject) observeRun(ctx context.Context, record machine.Record) {
	run, facts := record.Data.Run, &s.facts
	s.recheckIn(runningRecheck)
	var done []int
	for _, a := range run.Active {
		if a.Applied || record.Effect != nil && record.Effect.Step == a.Step {
			if facts.Steps[a.Step] = s.judged(s.observeStep(ctx, run, a.Step)); facts.Steps[a.Step].Verdict == machine.Done {
				done = append(done, a.Step)
			}
		}
	}
	for _, step := range slices.Concat(run.Runnable(facts.Plan), run.Without(done...).Runnable(facts.Plan)) {
		seen, observed := facts.Steps[step]
		if !observed {
			seen.Verdict = machine.Due
		}
		a := run.Attempt(step)
		writes := a == nil || !a.Applied || seen.Verdict == machine.Due
		if lost := a != nil && a.Hold && !s.holding(); !seen.Rolls && (writes || lost) && seen.Verdict != machine.Done {
			seen.Rolls = s.rolls(ctx, run, step)
		}
		facts.Steps[step] = seen
	}
}

// judged turns a failure to observe into an observation, so that the step's deadline still applies.
func (s *subject) judged(seen machine.Observation, err error) machine.Observation {
	switch {
	case final(err):
		return machine.Observation{Verdict: machine.Fatal, Problem: s.problem(err)}
	case err != nil:
		s.recheckIn(unreadPause)
		return machine.Observation{Verdict: machine.Waiting, Problem: machine.Problem{Reason: reasonUnreadable, Message: s.problem(err).Message}}
	}
	seen.Message = s.hidden.scrub(seen.Message)
	return seen
}

// askLedger finds out whether a hold would be granted. One that ends now is judged, and not stored.
func (s *subject) askLedger(ctx context.Context) error {
	if !s.rolling() || s.holding() {
		return nil
	}
	now := s.Clock.Now()
	refusal, err := s.Holds.Acquire(ctx, s.hold(now), now)
	if err != nil {
		return passError{workflow.LedgerError(err)}
	}
	if refusal != nil {
		s.facts.Blocked = refusal.Message
	}
	return nil
}

func (s *subject) recheckIn(span time.Duration) { s.recheckAt(s.Clock.Now().Add(span)) }

func (s *subject) recheckAt(at time.Time) {
	if !at.IsZero() && (s.facts.Recheck.IsZero() || at.Before(s.facts.Recheck)) {
		s.facts.Recheck = at
	}
}
