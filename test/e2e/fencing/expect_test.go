package fencing_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
)

// await waits for a condition with that status and reason, and returns its message.
func (v *victim) await(conditionType string, status metav1.ConditionStatus, reason string) (message string) {
	v.t.Helper()
	sandbox.Eventually(v.t, func(ctx context.Context) error {
		cr, err := v.get(ctx)
		if err != nil {
			return err
		}
		c := meta.FindStatusCondition(cr.Status.Conditions, conditionType)
		if c == nil || c.Status != status || c.Reason != reason {
			return fmt.Errorf("%s is %+v, want %s/%s; checkpoint %s", conditionType, c, status, reason, cr.Annotations[own.CheckpointAnnotation])
		}
		message = c.Message
		return nil
	})
	return message
}

func (v *victim) awaitState(states ...fsm.State) {
	v.t.Helper()
	sandbox.Eventually(v.t, func(ctx context.Context) error {
		cr, err := v.get(ctx)
		if err != nil {
			return err
		}
		if record := remediation.RecordOf(cr); record == nil || !slices.Contains(states, record.State) {
			return fmt.Errorf("want state %v; checkpoint %s", states, cr.Annotations[own.CheckpointAnnotation])
		}
		return nil
	})
}

func (v *victim) awaitSuccess() {
	v.t.Helper()
	v.await(fencing.ConditionSucceeded, metav1.ConditionTrue, "RemediationFinishedSuccessfully")
}

func (v *victim) awaitPower() {
	v.t.Helper()
	v.await(fencing.ConditionPowerRestored, metav1.ConditionTrue, "PoweredOn")
}

// awaitFenced waits for the end of a good run, and checks it against the BMC.
func (v *victim) awaitFenced() {
	v.t.Helper()
	v.awaitSuccess()
	v.awaitPower()
	v.wantTransitions(bmc.Off, bmc.On)
	v.wantPod(false)
}

func (v *victim) awaitEvents(reasons ...string) {
	v.t.Helper()
	sandbox.Eventually(v.t, func(ctx context.Context) error {
		events, err := v.lab.Core.Events("").List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + v.Name})
		if err != nil {
			return err
		}
		for _, reason := range reasons {
			if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
				return e.Reason == reason && strings.HasPrefix(e.Message, "[remediation] ")
			}) {
				return fmt.Errorf("no event %s", reason)
			}
		}
		return nil
	})
}

func (v *victim) reach(pause *bmc.Pause) {
	v.t.Helper()
	sandbox.Eventually(v.t, func(context.Context) error {
		select {
		case <-pause.Reached():
			return nil
		default:
			return fmt.Errorf("the command has not arrived; the BMC saw %v", v.Log().Commands())
		}
	})
}

// awaitReads waits until the BMC has been asked for its state n more times.
func (v *victim) awaitReads(n int) {
	v.t.Helper()
	want := v.StatusReads() + n
	sandbox.Eventually(v.t, func(context.Context) error {
		if v.StatusReads() < want {
			return fmt.Errorf("%d status reads, want %d", v.StatusReads(), want)
		}
		return nil
	})
}

func (v *victim) delete() {
	v.t.Helper()
	must(v.t, v.lab.Remediations(namespace).Delete(v.t.Context(), v.cr.Name, metav1.DeleteOptions{}))
}

func (v *victim) awaitGone() {
	v.t.Helper()
	sandbox.Eventually(v.t, func(ctx context.Context) error {
		cr, err := v.get(ctx)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		return fmt.Errorf("the remediation is still there; checkpoint %s", cr.Annotations[own.CheckpointAnnotation])
	})
}

// remove deletes the remediation and checks that it leaves no taint behind.
func (v *victim) remove() {
	v.t.Helper()
	v.delete()
	v.awaitGone()
	v.wantTaints()
}

func (v *victim) wantTransitions(want ...bmc.Action) {
	v.t.Helper()
	if got := v.Log().Transitions(); !slices.Equal(got, want) {
		v.t.Fatalf("the power went %v, want %v\n%s", got, want, v.Log())
	}
}

func (v *victim) wantCommands(want ...bmc.Action) {
	v.t.Helper()
	if got := v.Log().Commands(); !slices.Equal(got, want) {
		v.t.Fatalf("the BMC was told %v, want %v", got, want)
	}
}

func (v *victim) wantPod(present bool) {
	v.t.Helper()
	_, err := v.lab.Core.Pods(namespace).Get(v.t.Context(), v.Name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		must(v.t, err)
	}
	if (err == nil) != present {
		v.t.Fatalf("pod present: %v, want %v", err == nil, present)
	}
}

// wantTaints checks the node's taints, apart from those that Kubernetes sets for its conditions.
func (v *victim) wantTaints(keys ...string) {
	v.t.Helper()
	node, err := v.lab.Core.Nodes().Get(v.t.Context(), v.Name, metav1.GetOptions{})
	must(v.t, err)
	var got []string
	for _, taint := range node.Spec.Taints {
		if taint.Key != corev1.TaintNodeNotReady && taint.Key != corev1.TaintNodeUnreachable {
			got = append(got, taint.Key)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(keys))) {
		v.t.Fatalf("taints are %v, want %v", got, keys)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in: %s", part, text)
		}
	}
}
