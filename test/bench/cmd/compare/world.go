package main

import (
	"context"
	"fmt"
	"iter"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/test/bench/internal/fixture"
)

// world is what a cluster holds before a contender starts.
type world struct {
	// pods are dealt out to the nodes in turn.
	nodes, pods int
	// bare Nodes have a name and nothing else, not even a Lease.
	bare bool
	// In a healthy world every Node is Ready, and only the first has a stale Lease.
	// In any other, all of them have failed.
	healthy bool
	// The last stuck nodes are in stuckPool, and have a remediation.
	stuck int
}

func (w world) objects(t *trial) iter.Seq[metav1.Object] {
	return func(yield func(metav1.Object) bool) {
		for i := range w.nodes {
			for _, object := range w.objectsOf(t, i) {
				if !yield(object) {
					return
				}
			}
		}
	}
}

func (w world) objectsOf(t *trial, i int) (objects []metav1.Object) {
	name := fixture.NodeName(i)
	for n := i; n < w.pods; n += w.nodes {
		objects = append(objects, fixture.Pod(name, n/w.nodes))
	}
	if w.bare {
		return append(objects, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	node, renewed := fixture.Node(i), time.Now()
	if !w.healthy {
		fixture.Fail(node)
	}
	if !w.healthy || i == 0 {
		renewed = renewed.Add(-time.Hour)
	}
	if i >= w.nodes-w.stuck {
		node.Labels[fixture.PoolLabel] = stuckPool
		objects = append(objects, t.stuckRemediation(name))
	}
	return append(objects, node, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NewMicroTime(renewed))},
	})
}

// await waits until the API server serves the whole world from its caches.
func (w world) await(ctx context.Context, c *sandbox.Cluster) error {
	return sandbox.Wait(ctx, func(ctx context.Context) error {
		last := fixture.NodeName(w.nodes - 1)
		if _, err := c.Core.Pods("").List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: "spec.nodeName=" + last}); err != nil {
			return err
		}
		if _, err := c.Core.Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + last}); err != nil {
			return err
		}
		pods, err := c.Core.Pods("").List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		count := len(pods.Items)
		if pods.RemainingItemCount != nil {
			count += int(*pods.RemainingItemCount)
		}
		if count != w.pods {
			return fmt.Errorf("the cluster has %d of %d pods", count, w.pods)
		}
		return nil
	})
}
