package takeover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	update "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/internal/phrase"
	"node-orchestrator.dev/orchestrator/internal/takeover/request"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
	updating "node-orchestrator.dev/orchestrator/internal/workflow/update"
)

// The parts of the DisruptionPolicy that can be paused, by their fields' names.
const (
	Fencing = "fencing"
	Updates = "updates"
)

const policyName = "default"

// pauseField is a part of a merge patch, in which nil removes the pause.
type pauseField struct {
	Pause *own.Pause `json:"pause"`
}

func partOf(policy *own.DisruptionPolicy, part string) *own.WorkflowPolicy {
	if part == Fencing {
		return &policy.Spec.Fencing
	}
	return &policy.Spec.Updates
}

func lost(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// Pause keeps the parts from starting anything. A pause that stands keeps its author and reason.
func (o *Operator) Pause(ctx context.Context, parts ...string) (Outcome, error) {
	pause := &own.Pause{By: o.user(ctx), Reason: o.why()}
	var said []string
	err := retry.OnError(retry.DefaultRetry, lost, func() error {
		policy, err := read[own.DisruptionPolicy](ctx, o, "", policyName)
		absent, fields := apierrors.IsNotFound(err), map[string]pauseField{}
		if said = nil; err != nil && !absent {
			return err
		}
		for _, part := range parts {
			if old := partOf(policy, part).Pause; old != nil {
				said = append(said, fmt.Sprintf("%s: already paused by %s (%s)", part, old.By, old.Reason))
				continue
			}
			partOf(policy, part).Pause, fields[part], said = pause, pauseField{pause}, append(said, part+": paused")
		}
		if absent {
			return o.Clients.Own.Post().Resource(disruptionResource).Param("fieldManager", fieldManager).Body(policy).Do(ctx).Error()
		}
		spec, err := json.Marshal(fields)
		if err != nil || len(fields) == 0 {
			return err
		}
		return o.patch(ctx, policy, request.Metadata{ResourceVersion: policy.ResourceVersion}, spec)
	})
	if apierrors.IsNotFound(err) {
		err = errors.New("nothing was paused: the cluster lacks the DisruptionPolicy CRD; install it from deploy/crds")
	}
	if err != nil {
		return Outcome{}, err
	}
	return done("%s%s", strings.Join(said, "; "), o.stillRunning(ctx, parts))
}

// stillRunning names what a pause lets finish. It is best effort: the pause is in force either way.
func (o *Operator) stillRunning(ctx context.Context, parts []string) string {
	var nodes []string
	for _, part := range parts {
		if part == Fencing {
			crs, _ := o.remediations(ctx, "", "")
			for _, cr := range crs {
				if record := remediation.RecordOf(cr); record != nil && record.Data.Claim {
					nodes = append(nodes, remediation.NodeOf(cr)+" (fencing)")
				}
			}
			continue
		}
		policies, _ := o.rollouts(ctx)
		for _, policy := range policies {
			for _, node := range policy.Status.Nodes[:min(int(policy.Status.Updating), len(policy.Status.Nodes))] {
				nodes = append(nodes, node.Name+" (update)")
			}
		}
	}
	if len(nodes) == 0 {
		return ""
	}
	return ". Already under way: " + phrase.Few(nodes, 5) + "; no new power-off or reboot is ordered, and power is still restored"
}

// Resume ends the pauses of the parts.
func (o *Operator) Resume(ctx context.Context, parts ...string) (Outcome, error) {
	policy, err := kube.Found(read[own.DisruptionPolicy](ctx, o, "", policyName))
	if err != nil {
		return Outcome{}, err
	}
	var said []string
	fields := map[string]pauseField{}
	for _, part := range parts {
		if policy == nil || partOf(policy, part).Pause == nil {
			said = append(said, part+": was not paused")
			continue
		}
		old := partOf(policy, part).Pause
		fields[part], said = pauseField{}, append(said, fmt.Sprintf("%s: resumed, after the pause by %s (%s)", part, old.By, old.Reason))
	}
	if len(fields) > 0 {
		spec, err := json.Marshal(fields)
		if err == nil {
			err = o.noted(ctx, policy, request.Metadata{ResourceVersion: policy.ResourceVersion}, spec)
		}
		if err != nil {
			return Outcome{}, err
		}
	}
	var stopped []string
	policies, _ := o.rollouts(ctx) // Only for a hint.
	for i := range policies {
		if p := &policies[i]; parts[len(parts)-1] == Updates && (p.Spec.Pause != nil || halted(p)) {
			stopped = append(stopped, p.Name)
		}
	}
	if len(stopped) > 0 {
		said = append(said, "paused or halted on their own, until `resume policy NAME`: "+phrase.Few(stopped, 5))
	}
	return done("%s", strings.Join(said, "; "))
}

func halted(policy *update.NodeUpdatePolicy) bool {
	if record := updating.RolloutRecordOf(policy); record != nil {
		return record.State == rollout.Halted
	}
	return meta.IsStatusConditionTrue(policy.Status.Conditions, update.ConditionHalted)
}

// PausePolicy stops one NodeUpdatePolicy's rollout.
func (o *Operator) PausePolicy(ctx context.Context, name string) (Outcome, error) {
	policy, err := read[update.NodeUpdatePolicy](ctx, o, "", name)
	if err != nil {
		return Outcome{}, err
	}
	if old := policy.Spec.Pause; old != nil {
		return done("policy %s: already paused by %s (%s)", name, old.By, old.Reason)
	}
	spec, err := json.Marshal(pauseField{&own.Pause{By: o.user(ctx), Reason: o.why()}})
	if err == nil {
		err = o.patch(ctx, policy, request.Metadata{}, spec)
	}
	if err != nil {
		return Outcome{}, err
	}
	return done("policy %s: paused; only reboots that have been ordered finish", name)
}

// ResumePolicy ends a NodeUpdatePolicy's pause and its halt. Its bad versions stay barred.
func (o *Operator) ResumePolicy(ctx context.Context, name string) (Outcome, error) {
	policy, err := read[update.NodeUpdatePolicy](ctx, o, "", name)
	if err != nil {
		return Outcome{}, err
	}
	if policy.Spec.Pause != nil {
		if err := o.noted(ctx, policy, request.Metadata{}, json.RawMessage(`{"pause":null}`)); err != nil {
			return Outcome{}, err
		}
	}
	switch {
	case halted(policy):
		return o.endHalt(ctx, policy, own.ResumeAnnotation, "resumed, and its halt is over; its bad versions stay barred")
	case policy.Spec.Pause != nil:
		return done("policy %s: resumed", name)
	}
	return done("policy %s: was neither paused nor halted", name)
}

// RetryPolicy ends a NodeUpdatePolicy's halt and forgets its bad versions.
func (o *Operator) RetryPolicy(ctx context.Context, name string) (Outcome, error) {
	policy, err := read[update.NodeUpdatePolicy](ctx, o, "", name)
	if err != nil {
		return Outcome{}, err
	}
	if record := updating.RolloutRecordOf(policy); !halted(policy) && (record == nil || len(record.Data.Bad) == 0) {
		return refuse("policy %s is not halted, and has no bad version", name)
	}
	if err := o.Confirm("This lets policy "+name+" install again the versions on which an update has failed.", name); err != nil {
		return Outcome{}, err
	}
	return o.endHalt(ctx, policy, own.RetryAnnotation, "its halt is over, and its bad versions are forgotten")
}

func (o *Operator) endHalt(ctx context.Context, policy *update.NodeUpdatePolicy, key, success string) (Outcome, error) {
	if err := o.attended(ctx); err != nil {
		return Outcome{}, err
	}
	if err := o.annotate(ctx, policy, key, new(o.note(ctx))); err != nil {
		return Outcome{}, err
	}
	return o.withdraw(ctx, policy, key, o.await(ctx, func(ctx context.Context) (Outcome, error) {
		now, err := read[update.NodeUpdatePolicy](ctx, o, "", policy.Name)
		if err != nil || metav1.HasAnnotation(now.ObjectMeta, key) {
			return Outcome{}, err
		}
		return done("policy %s: %s", policy.Name, success)
	}))
}
