package health

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	healthapi "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/health"
	"node-orchestrator.dev/orchestrator/internal/engine"
)

// maxRenewals bounds one pass. Each renewal wakes the check for more.
const maxRenewals = 16

// subject is one version of one check, and what was seen along with it.
type subject struct {
	*Workflow
	check *Check
	facts machine.Facts
	// mislabelled holds the nodes whose exclusion label is empty.
	mislabelled map[string]bool
}

func (s *subject) Object() engine.Object { return ObjectOf(s.check) }

// Commit removes an approval in the write that records it, so that it counts exactly once.
func (s *subject) Commit(ctx context.Context, previous, next machine.Record, checkpoint string) error {
	annotations := map[string]*string{own.CheckpointAnnotation: &checkpoint}
	if len(s.facts.Approvals) > 0 {
		annotations[own.ApproveDomainAnnotation] = nil
	}
	if err := s.advance(s.API.AnnotateCheck(ctx, s.check, annotations)); err != nil {
		return err
	}
	if next.Seq != previous.Seq {
		s.announce(previous, next)
	}
	s.facts.Approvals = nil
	return nil
}

// Publish shows the status, and keeps the Leases of the record's remediations alive.
func (s *subject) Publish(ctx context.Context, record machine.Record) error {
	// A write now would compete with a creation, and be outdated by it. Only a run of batches must not starve the status.
	if record.From != record.State && len(creations(record)) > 0 {
		return nil
	}
	report, before := machine.Explain(record, s.facts, s.Now()), s.check.Status
	status := s.statusOf(record, report)
	if err := s.putStatus(ctx, status); err != nil {
		return err
	}
	s.announceNodes(before, status, record.Data, report)
	var failing []string
	for _, p := range report.Unhealthy {
		if !p.FailedSince.IsZero() {
			failing = append(failing, p.Name)
		}
	}
	s.Metrics.Show(s.check.Name, status.UnhealthyNodes, len(heldDomains(record.Data)), failing)
	for _, renewal := range report.Renew[:min(len(report.Renew), maxRenewals)] {
		if err := s.holdLease(ctx, s.check.Name, renewal); err != nil && !errors.As(err, &leaseTaken{}) {
			return fmt.Errorf("renewing the Lease of node %s: %w", renewal.Node, err)
		}
	}
	return nil
}

// creations names the nodes for which the record orders a remediation.
func creations(record machine.Record) (nodes []string) {
	if record.Effect != nil {
		for _, a := range record.Effect.Actions {
			if a.Verb == machine.Create {
				nodes = append(nodes, a.Node)
			}
		}
	}
	return nodes
}

func (s *subject) Unreadable(ctx context.Context, cause error) error {
	const reason = "CheckpointUnreadable"
	if shown := meta.FindStatusCondition(s.check.Status.Conditions, healthapi.ConditionDisabled); shown != nil && shown.Reason == reason {
		return nil
	}
	message := fmt.Sprintf("%v. Removing the annotation %s lets the check go on from its status and its remediations", cause, own.CheckpointAnnotation)
	s.event(s.check, corev1.EventTypeWarning, "Disabled", "%s", message)
	status := s.check.Status
	status.Conditions = slices.Clone(status.Conditions)
	status.Phase, status.Reason, status.ObservedNodes, status.HealthyNodes = phaseDisabled, message, new(0), new(0)
	s.setCondition(&status, healthapi.ConditionDisabled, true, reason, message)
	return s.putStatus(ctx, status)
}

func (s *subject) putStatus(ctx context.Context, status healthapi.NodeHealthCheckStatus) error {
	if status.LastUpdateTime = s.check.Status.LastUpdateTime; equality.Semantic.DeepEqual(status, s.check.Status) {
		return nil
	}
	status.LastUpdateTime = new(metav1.NewTime(s.Now()))
	return s.advance(s.API.PutStatus(ctx, s.check, status))
}

func (s *subject) advance(written *Check, err error) error {
	if err == nil {
		s.check = written
	}
	return err
}
