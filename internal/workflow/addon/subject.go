package addon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	addons "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
	"node-orchestrator.dev/orchestrator/internal/engine"
	"node-orchestrator.dev/orchestrator/internal/workflow"
)

// subject is one version of one Addon.
type subject struct {
	*session
	facts machine.Facts
	// cursory says that an effect was running, so that nothing was observed.
	cursory bool
	// pinned is what the record's run renders from, if that could be rebuilt.
	pinned *build
	// rollback holds the inputs that the request to roll back would put in the spec.
	rollback *addons.Inputs
	// drift is the InSync condition, if this pass has found it out.
	drift *metav1.Condition
}

func (s *subject) Object() engine.Object {
	o := ObjectOf(s.addon)
	if !Credible(s.addon, s.Clock.Now()) && RecordOf(s.addon).Epoch > s.Holds.Epoch() {
		o.Checkpoint = "{}" // To the engine, that is a damaged one.
	}
	return o
}

// Commit takes the hold first. One write then stores the checkpoint, adds the
// finalizer and removes the request that was answered, so that none is answered twice.
func (s *subject) Commit(ctx context.Context, previous, next machine.Record, checkpoint string) error {
	if until := next.Data.HoldUntil(); next.Effect != nil && holds(next.Data, next.Effect.Step) && s.rolling() {
		refusal, err := s.Holds.Acquire(ctx, s.hold(until), s.Clock.Now())
		if err != nil {
			return workflow.LedgerError(err)
		}
		if refusal != nil && next.Seq != previous.Seq {
			return engine.ErrStale
		}
	}
	changed := s.addon.DeepCopy()
	metav1.SetMetaDataAnnotation(&changed.ObjectMeta, own.CheckpointAnnotation, checkpoint)
	if changed.DeletionTimestamp == nil && next.Data.Run.Serial > 0 && !slices.Contains(changed.Finalizers, addons.Finalizer) {
		changed.Finalizers = append(changed.Finalizers, addons.Finalizer)
	}
	if answer := next.Data.Answer; answer.Serial != previous.Data.Answer.Serial {
		delete(changed.Annotations, annotationOf(answer.Type))
		if answer.Type == machine.RollBack && answer.Accepted {
			changed.Spec.Inputs = *s.rollback
		}
	}
	if err := s.advance(s.API.Patch(ctx, s.addon, changed)); err != nil {
		return err
	}
	if next.Data.Run.Serial != previous.Data.Run.Serial {
		// The facts are those of the run that has ended.
		s.pinned, _ = s.builds.get(next.Data.Run.Inputs)
		s.facts.Steps, s.drift = nil, nil
	}
	if next.Seq != previous.Seq {
		s.announce(previous, next)
	}
	return nil
}

// Publish gives up the hold before it shows that a step has ended, and drops the finalizer last.
func (s *subject) Publish(ctx context.Context, record machine.Record) error {
	if s.cursory {
		return nil
	}
	if err := s.keepHold(ctx, record); err != nil {
		return workflow.LedgerError(err)
	}
	if record.Seq == 0 {
		return nil
	}
	if record.State != machine.Removed {
		status, err := s.statusOf(ctx, record)
		if final(err) {
			return nil // The next pass has it among its facts.
		}
		if err != nil {
			return errors.New(s.hidden.scrub(err.Error()))
		}
		return s.putStatus(ctx, status)
	}
	if !slices.Contains(s.addon.Finalizers, addons.Finalizer) {
		return nil
	}
	changed := s.addon.DeepCopy()
	changed.Finalizers = slices.DeleteFunc(changed.Finalizers, func(f string) bool { return f == addons.Finalizer })
	return s.advance(s.API.Patch(ctx, s.addon, changed))
}

// catchUp writes the status if what later decisions read from it is behind the record.
func (s *subject) catchUp(ctx context.Context, record machine.Record) error {
	shown, run := s.addon.Status.Plan, record.Data.Run
	if shown != nil && shown.Run == run.Serial && (shown.Finished == nil) == run.Running() {
		return nil
	}
	status, err := s.statusOf(ctx, record)
	if err != nil {
		return err
	}
	if err := s.putStatus(ctx, status); err != nil {
		return passError{err}
	}
	return nil
}

func (s *subject) putStatus(ctx context.Context, status addons.AddonStatus) error {
	if equality.Semantic.DeepEqual(status, s.addon.Status) {
		return nil
	}
	return s.advance(s.API.PutStatus(ctx, s.addon, status))
}

func (s *subject) Unreadable(ctx context.Context, cause error) error {
	const reason = "CheckpointUnreadable"
	status := *s.addon.Status.DeepCopy()
	status.Message = fmt.Sprintf("%v. Nothing is done, since a step could be repeated. Removing the annotation %s "+
		"lets the add-on go on from its status, and starts an unfinished plan again", cause, own.CheckpointAnnotation)
	for _, kind := range []string{addons.ConditionReady, addons.ConditionProgressing} {
		meta.SetStatusCondition(&status.Conditions, s.condition(kind, false, reason, status.Message))
	}
	if status.Message != s.addon.Status.Message {
		s.Events.Event(s.addon, corev1.EventTypeWarning, reason, status.Message)
	}
	return s.putStatus(ctx, status)
}

func (s *subject) advance(written *addons.Addon, err error) error {
	if err == nil {
		s.addon = written
	}
	return err
}
