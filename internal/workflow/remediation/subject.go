package remediation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
	"node-orchestrator.dev/orchestrator/internal/engine"
)

// subject is one version of one remediation.
type subject struct {
	*Workflow
	key string
	cr  *CR
	// live says that cr came from the API server in this pass, not from a cache.
	live bool
}

func (s *subject) Object() engine.Object { return ObjectOf(s.cr) }

// Commit writes the checkpoint, and with it the finalizer: no record can
// authorise anything on an object that could simply vanish.
func (s *subject) Commit(ctx context.Context, previous, next machine.Record, checkpoint string) error {
	if err := s.claim(ctx, previous, next); err != nil {
		return err
	}
	if err := s.report(ctx, previous, next); err != nil {
		return err
	}
	finalizers := s.cr.Finalizers
	adding := s.cr.DeletionTimestamp == nil && !slices.Contains(finalizers, fencing.Finalizer)
	if adding {
		finalizers = append(slices.Clone(finalizers), fencing.Finalizer)
	}
	if err := s.advance(s.API.PatchMetadata(ctx, s.cr, checkpoint, finalizers)); err != nil {
		if apierrors.IsInvalid(err) && next.State == machine.Invalid {
			// With no room even for this record, the status alone can say why nothing happens.
			return errors.Join(err, s.setConditions(ctx, conditionsOf(next)))
		}
		return err
	}
	if next.Data.Origin.Manager == "" {
		s.authors.note(s.key, s.cr)
	} else {
		s.authors.forget(s.key)
	}
	if next.Seq != previous.Seq {
		s.announce(previous, next, adding)
	}
	return nil
}

// Publish gives up the claim before it shows the status, so that a health check
// that escalates on a failure finds the node free, and drops the finalizer last.
func (s *subject) Publish(ctx context.Context, record machine.Record) error {
	if err := s.unclaim(ctx, record); err != nil {
		return err
	}
	if err := s.yieldClaim(ctx, record); err != nil {
		return err
	}
	if !record.Data.Claim {
		s.resolved.forget(s.key)
	}
	if s.rival() != "" && !machine.Begun(record) {
		return nil
	}
	if wait := s.unhurried(record); wait > 0 {
		return engine.Postponed{Until: s.Clock.Now().Add(wait)}
	}
	if record.State != machine.Removed {
		return s.setConditions(ctx, conditionsOf(record))
	}
	if !slices.Contains(s.cr.Finalizers, fencing.Finalizer) {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(s.cr.Finalizers), func(f string) bool { return f == fencing.Finalizer })
	if err := s.advance(s.API.PatchMetadata(ctx, s.cr, "", others)); err != nil {
		return err
	}
	s.event(corev1.EventTypeNormal, eventRemoveFinalizer, "Finalizer was removed")
	return nil
}

func (s *subject) Unreadable(ctx context.Context, cause error) error {
	const reason = "CheckpointUnreadable"
	if s.rival() != "" {
		return nil
	}
	if shown := meta.FindStatusCondition(s.cr.Status.Conditions, fencing.ConditionProcessing); shown != nil && shown.Reason == reason {
		return nil
	}
	message := fmt.Sprintf("%v. Nothing is done, since a step could be repeated. Check the machine's power; "+
		"removing the annotation %s then lets the remediation go on from its status", cause, own.CheckpointAnnotation)
	s.event(corev1.EventTypeWarning, reason, message)
	return s.setConditions(ctx, []metav1.Condition{{Type: fencing.ConditionProcessing, Status: metav1.ConditionFalse, Reason: reason, Message: message}})
}

func (s *subject) setConditions(ctx context.Context, conditions []metav1.Condition) error {
	now := metav1.NewTime(s.Clock.Now())
	status := fencing.FenceAgentsRemediationStatus{Conditions: slices.Clone(s.cr.Status.Conditions), LastUpdateTime: &now}
	changed := false
	for _, condition := range conditions {
		condition.LastTransitionTime = now
		changed = meta.SetStatusCondition(&status.Conditions, condition) || changed
	}
	if !changed {
		return nil
	}
	return s.advance(s.API.PatchStatus(ctx, s.cr, status))
}

func (s *subject) advance(written *CR, err error) error {
	if err == nil {
		s.cr, s.live = written, true
	}
	return err
}
