package node

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
)

// parallelDeletes bounds the requests in flight for one node's pods.
const parallelDeletes = 16

// Pods lists the pods bound to a node, in all namespaces, with one request.
func (a Actions) Pods(ctx context.Context, name string) ([]corev1.Pod, error) {
	list, err := a.Core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", name).String(),
	})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Resident reports a pod that can run on no other node: a DaemonSet's, or the mirror of a static pod.
func Resident(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) || controlledBy(pod, "DaemonSet")
}

// Finished reports a pod that will not run again.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func controlledBy(pod *corev1.Pod, kind string) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == kind
}

// Freed counts what ForceDelete has done.
type Freed struct {
	// Deleted pods have gone. Failed ones are kept by a finalizer, and may be replaced all the same.
	Deleted, Failed int
}

// ForceDelete removes pods without waiting for their kubelet. It deletes by
// UID, so a replacement that has taken a pod's name is safe. One pod that
// cannot be freed does not keep the others, and is named in the error.
func (a Actions) ForceDelete(ctx context.Context, pods []corev1.Pod) (Freed, error) {
	var group errgroup.Group
	group.SetLimit(parallelDeletes)
	var deleted, failed atomic.Int64
	errs := make([]error, len(pods))
	for i := range pods {
		pod := &pods[i]
		group.Go(func() error {
			switch err := a.forceDelete(ctx, pod); {
			case apierrors.IsNotFound(err), apierrors.IsConflict(err):
			case err != nil:
				errs[i] = fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
			case len(pod.Finalizers) == 0:
				deleted.Add(1)
			case !Finished(pod):
				failed.Add(1)
			}
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	err := cmp.Or(errs...)
	if len(errs) > 1 {
		err = fmt.Errorf("%d pods are left, such as %w", len(errs), err)
	}
	return Freed{Deleted: int(deleted.Load()), Failed: int(failed.Load())}, err
}

func (a Actions) forceDelete(ctx context.Context, pod *corev1.Pod) error {
	err := a.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		PropagationPolicy:  new(metav1.DeletePropagationBackground),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if err != nil || len(pod.Finalizers) == 0 {
		return err
	}
	if !Finished(pod) {
		if err := a.markFailed(ctx, pod); err != nil {
			return err
		}
	}
	if controlledBy(pod, "StatefulSet") {
		return fmt.Errorf("its replacement needs its name, and it is kept by the finalizers %s", strings.Join(pod.Finalizers, ", "))
	}
	return nil
}

// markFailed does what no kubelet will. A Job replaces the pod only then, and Kubernetes detaches its volumes.
func (a Actions) markFailed(ctx context.Context, pod *corev1.Pod) error {
	const reason, message = "NodeFenced", "The pod's node was fenced."
	var patch struct {
		// A UID cannot be changed, so the patch fails on a namesake.
		Metadata struct {
			UID types.UID `json:"uid"`
		} `json:"metadata"`
		Status corev1.PodStatus `json:"status"`
	}
	patch.Metadata.UID = pod.UID
	patch.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: reason, Message: message, Conditions: []corev1.PodCondition{
		{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.Now()},
		{Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: reason, LastTransitionTime: metav1.Now()},
	}}
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = a.Core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	}
	return err
}
