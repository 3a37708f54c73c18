package health

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	healthapi "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/health"
)

const (
	normal, warning = corev1.EventTypeNormal, corev1.EventTypeWarning
	// maxEvents bounds the events of one reason in one pass. The status has the full list.
	maxEvents = 20
)

func (w *Workflow) event(check *Check, eventType, reason, format string, args ...any) {
	w.Events.Event(check, eventType, reason, "[remediation] "+fmt.Sprintf(format, args...))
}

// announce raises the events of a transition that has been committed, so a restart repeats none.
func (s *subject) announce(previous, next machine.Record) {
	was, is := previous.Data, next.Data
	switch {
	case is.Problem != was.Problem && is.Problem != machine.Obstacle{}:
		s.event(s.check, warning, "Disabled", "%s: %s", is.Problem.Reason, is.Problem.Message)
	case is.Problem != was.Problem, previous.Seq == 0:
		s.event(s.check, normal, "Enabled", "The check is enabled")
	}
	if next.State == machine.Paused && previous.State != next.State {
		s.event(s.check, normal, "RemediationSkipped", "%s", next.Reason)
	}

	switch {
	case is.Storm.Active && is.Storm.Cooling == 0 && is.Storm != was.Storm:
		s.event(s.check, warning, "StormRecoveryStarted", "Too few nodes are healthy; remediation waits until enough are, and for the cooldown")
	case is.Storm.Cooling != 0 && was.Storm.Cooling == 0:
		s.event(s.check, warning, "StormRecoveryCooldownStarted", "Enough nodes are healthy again; remediation waits for %s more", s.facts.Spec.Cooldown)
	case was.Storm.Active && !is.Storm.Active:
		s.event(s.check, normal, "StormRecoveryEnded", "The storm is over")
	}

	listed := remediationCounts(s.check.Status)
	for _, node := range creations(next) {
		if _, old := listed[node]; !old {
			s.detected(node)
		}
	}
	for _, name := range heldDomains(is) {
		if !was.Domains[name].Held {
			s.event(s.check, warning, machine.ReasonDomainHeld, "%s", s.holdMessage(name))
		}
	}
	for _, name := range s.facts.Approvals[:min(len(s.facts.Approvals), maxEvents)] {
		if is.Domains[name].Approved != was.Domains[name].Approved || was.Domains[name].Held && !is.Domains[name].Held {
			s.event(s.check, normal, "DomainApproved", "The nodes of %s that are failing now may be remediated", name)
		} else {
			s.event(s.check, warning, "ApprovalIgnored", "The approval of %.100q was dropped: that domain is not held, or the check is disabled", name)
		}
	}
}

// announceNodes raises the events, and records the metrics, that follow from a change of status.
func (s *subject) announceNodes(before, after healthapi.NodeHealthCheckStatus, data machine.Data, report machine.Report) {
	known, listed := remediationCounts(before), remediationCounts(after)
	detected := 0
	for _, node := range after.UnhealthyNodes {
		// One that has a step was announced along with that.
		if _, old := known[node.Name]; !old && len(data.Nodes[node.Name].Steps) == 0 && detected < maxEvents {
			detected++
			s.detected(node.Name)
		}
	}
	for _, node := range before.UnhealthyNodes {
		if listed[node.Name] == 0 {
			s.Metrics.Ended(node, s.Now())
		}
	}
	futile := s.facts.Futile
	if shown := meta.FindStatusCondition(before.Conditions, healthapi.ConditionCannotRemediate); futile.Reason != "" &&
		(shown == nil || shown.Reason != futile.Reason) {
		s.event(s.check, warning, healthapi.ConditionCannotRemediate, "%s", futile.Message)
	}
	if before.Reason == after.Reason {
		return
	}
	for _, wait := range report.Waits[:min(len(report.Waits), machine.MaxWaitsShown)] {
		switch {
		case strings.Contains(before.Reason, wait.String()), wait.Reason == machine.ReasonDomainHeld:
		case wait.Reason == machine.ReasonNoTemplateLeft:
			s.event(s.check, warning, wait.Reason, "Remediation is %s", wait)
		default:
			s.event(s.check, warning, "RemediationSkipped", "Remediation is %s", wait)
		}
	}
}

func (s *subject) detected(node string) {
	s.event(s.check, normal, "DetectedUnhealthy", "Node %s is unhealthy", node)
	if s.mislabelled[node] {
		s.event(s.check, warning, "InvalidNodeLabel", "The label %s of node %s is empty; only \"true\" excludes it", healthapi.ExcludeLabel, node)
	}
}

func remediationCounts(status healthapi.NodeHealthCheckStatus) map[string]int {
	counts := make(map[string]int, len(status.UnhealthyNodes))
	for _, node := range status.UnhealthyNodes {
		counts[node.Name] = len(node.Remediations)
	}
	return counts
}
