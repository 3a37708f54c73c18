package remediation

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"node-orchestrator.dev/orchestrator/fsm"
	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
)

// This file holds the effects that free a fenced node's workloads.

func (j job) release(ctx context.Context) fsm.Result {
	vouched := j.record.Data.Errand == machine.ReleaseByHand
	if vouched {
		if err := j.clearTheWay(ctx); err != nil {
			return ended(fsm.NotRun, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	// The pods are listed before the checks, so that however long we may be
	// frozen afterwards, we delete none that came after the evidence.
	var pods []corev1.Pod
	var err error
	if !j.plan.OutOfService {
		if pods, err = j.Nodes.Pods(ctx, j.target.Name); err != nil {
			return ended(fsm.Failed, err)
		}
	}
	if err := j.stillWanted(ctx); err != nil {
		return ended(fsm.NotRun, err)
	}
	bootID, err := j.bootID(ctx)
	if err != nil {
		return ended(fsm.NotRun, err)
	}
	if j.plan.Command == machine.Reboot && j.target.BootID != "" && bootID != j.target.BootID {
		return fsm.Result{Outcome: fsm.OK, Code: machine.CodeNodeBack}
	}
	if vouched {
		if _, result := j.silent(ctx); result != (fsm.Result{Outcome: fsm.OK}) {
			return result
		}
	}
	if err := j.Leader.Leading(); err != nil {
		return ended(fsm.NotRun, err)
	}
	if j.plan.OutOfService {
		return ended(fsm.Failed, j.markOutOfService(ctx))
	}
	if err := j.Nodes.ForceDelete(ctx, pods); err != nil {
		return ended(fsm.Failed, err)
	}
	done := fmt.Sprintf("deleted %d pods", len(pods))
	j.nodeEvent(j.target, corev1.EventTypeNormal, eventDeleteResources, "Released the node's workloads: "+done)
	return fsm.Result{Outcome: fsm.OK, Detail: done}
}

func (j job) awaitEviction(ctx context.Context) fsm.Result {
	result := fsm.Result{Outcome: fsm.Failed}
	err := j.repeat(ctx, j.effect.Patience, func() bool {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		pods, err := j.Nodes.Pods(ctx, j.target.Name)
		if pods = slices.DeleteFunc(pods, staysOutOfService); err == nil && len(pods) > 0 {
			err = fmt.Errorf("%d pods have not gone, such as %s/%s", len(pods), pods[0].Namespace, pods[0].Name)
		}
		result = ended(fsm.Failed, err)
		return err == nil
	})
	if err != nil {
		return cutShort()
	}
	return result
}

// staysOutOfService reports a pod that Kubernetes leaves on an out-of-service node.
func staysOutOfService(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.TolerationSeconds == nil &&
			(t.Effect == "" || t.Effect == outOfService.Effect) &&
			(t.Key == "" || t.Key == outOfService.Key) &&
			(t.Operator == corev1.TolerationOpExists || t.Value == outOfService.Value)
	})
}
