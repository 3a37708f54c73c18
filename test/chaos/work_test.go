package chaos

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// host is a machine that fails and is remediated again and again.
type host struct {
	*sandbox.Machine
	freshLease bool
	rounds     []round
}

// round is one remediation. It owns its machine's log from logStart up to the next round's.
type round struct {
	name     string
	logStart int
	pods     []string
	finished bool
}

func (w *world) work(ctx context.Context, h *host, jobs <-chan int) error {
	for job := range jobs {
		name := fmt.Sprint("r", job)
		h.rounds = append(h.rounds, round{name: name, logStart: len(h.Log()), pods: []string{name + "-a", name + "-b"}})
		r := &h.rounds[len(h.rounds)-1]
		select {
		case reply := <-w.ambushes:
			reply <- h.PauseStatus()
		default:
		}
		if err := w.remediate(ctx, h, r); err != nil {
			return fmt.Errorf("%s on %s: %w\n%s%s", name, h.Name, err, h.Log()[r.logStart:], w.logLines(name))
		}
		r.finished = true
		w.finished.Add(1)
	}
	return nil
}

func (w *world) remediate(ctx context.Context, h *host, r *round) error {
	if h.freshLease {
		h.Hang()
	} else if err := h.Fail(ctx); err != nil {
		return err
	}
	for _, pod := range r.pods {
		if _, err := h.AddPod(ctx, metav1.NamespaceDefault, pod); err != nil {
			return err
		}
	}
	far, err := w.remediations.Create(ctx, &fencing.FenceAgentsRemediation{
		ObjectMeta: metav1.ObjectMeta{Name: r.name, Annotations: map[string]string{fencing.NodeNameAnnotation: h.Name}},
		Spec: fencing.FenceAgentsRemediationSpec{
			Agent: "fence_builtin_redfish", SharedParameters: h.Redfish.Params(),
			// Every fault may cost an attempt, and a new leader waits out the old one's timeout.
			RetryCount: 1000, RetryInterval: "200ms", Timeout: agentTimeout.String(),
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	w.inFlight.Add(1)
	defer w.inFlight.Add(-1)

	if far, err = w.until(ctx, far, restored); err != nil {
		return fmt.Errorf("not finished: %w: %+v", err, far.Status.Conditions)
	}
	if err := w.remediations.Delete(ctx, r.name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	if far, err = w.until(ctx, far, deleted); err != nil {
		return fmt.Errorf("not deleted: %w: %v", err, far.Annotations)
	}
	return w.backInService(ctx, h)
}

type goal func(watch.EventType, *fencing.FenceAgentsRemediation) (bool, error)

func restored(_ watch.EventType, far *fencing.FenceAgentsRemediation) (bool, error) {
	c := far.Status.Conditions
	if meta.IsStatusConditionFalse(c, fencing.ConditionSucceeded) {
		return false, errors.New("the remediation failed")
	}
	return meta.IsStatusConditionTrue(c, fencing.ConditionSucceeded) && meta.IsStatusConditionTrue(c, fencing.ConditionPowerRestored), nil
}

func deleted(event watch.EventType, _ *fencing.FenceAgentsRemediation) (bool, error) {
	return event == watch.Deleted, nil
}

// until watches far from its version on, and returns the last version seen.
func (w *world) until(ctx context.Context, far *fencing.FenceAgentsRemediation, reached goal) (*fencing.FenceAgentsRemediation, error) {
	for ctx.Err() == nil {
		watcher, err := w.remediations.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + far.Name, ResourceVersion: far.ResourceVersion})
		if err != nil {
			return far, err
		}
		for event := range watcher.ResultChan() {
			next, ok := event.Object.(*fencing.FenceAgentsRemediation)
			if !ok {
				watcher.Stop()
				return far, errors.Join(context.Cause(ctx), fmt.Errorf("watch: %v", event.Object))
			}
			far = next
			if done, err := reached(event.Type, far); done || err != nil {
				watcher.Stop()
				return far, err
			}
		}
	}
	return far, context.Cause(ctx)
}

func (w *world) backInService(ctx context.Context, h *host) error {
	var tainted error
	err := sandbox.Wait(ctx, func(ctx context.Context) error {
		node, err := w.cluster.Core.Nodes().Get(ctx, h.Name, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case len(node.Spec.Taints) > 0:
			tainted = fmt.Errorf("taints outlived the remediation: %v", node.Spec.Taints)
		case !kube.Ready(node) || node.Status.NodeInfo.BootID != h.BootID():
			return errors.New("the node has not come back")
		}
		return nil
	})
	return errors.Join(err, tainted)
}
