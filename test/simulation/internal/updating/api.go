package updating

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/workflow/update"
	"node-orchestrator.dev/orchestrator/test/simulation/internal/world"
)

// This file implements update.API.

func get[T world.Object[T]](ctx context.Context, s *ports, call string, table *world.Table[T], cache *world.Cache[T], key string) (T, error) {
	object, err := world.Read(ctx, s.p, call, func() T { return table.Get(key) })
	if none := *new(T); object != none {
		cache.Wrote(object)
	}
	return object, err
}

func (s *ports) GetNode(ctx context.Context, name string) (*corev1.Node, error) {
	return get(ctx, s, "read node", s.w.Nodes, s.p.Nodes, name)
}

func (s *ports) GetPolicy(ctx context.Context, name string) (*update.Policy, error) {
	return get(ctx, s, "read policy", s.Policies, s.policies, name)
}

func (s *ports) PatchNode(ctx context.Context, node *corev1.Node, patch update.Patch) (*corev1.Node, error) {
	call, c := "greet agent", commit{ports: s, before: node}
	if patch.Annotations[api.TouchAnnotation] != nil {
		call = "touch node"
	}
	if checkpointOf(patch) {
		c.pass, c.sent = ctx.Value(passKey{}).(pass), s.p.Nodes.List()
		call = "commit " + string(c.next.State)
	}
	return world.Swap(ctx, call, s.w.Nodes, s.p.Nodes, node, func(next *corev1.Node) {
		if apply(&next.ObjectMeta, patch); patch.Unschedulable != nil {
			next.Spec.Unschedulable = *patch.Unschedulable
		}
		if c.after = next; checkpointOf(patch) {
			c.check()
		}
	})
}

func (s *ports) PatchPolicy(ctx context.Context, policy *update.Policy, patch update.Patch) (*update.Policy, error) {
	return world.Swap(ctx, "write policy", s.Policies, s.policies, policy, func(next *update.Policy) {
		if apply(&next.ObjectMeta, patch); checkpointOf(patch) {
			s.checkRolloutCommit(next)
		}
	})
}

func (s *ports) PutStatus(ctx context.Context, policy *update.Policy, status api.NodeUpdatePolicyStatus) (*update.Policy, error) {
	return world.Swap(ctx, "write policy's status", s.Policies, s.policies, policy, func(next *update.Policy) { next.Status = status })
}

func apply(meta *metav1.ObjectMeta, patch update.Patch) {
	for key, value := range patch.Annotations {
		if delete(meta.Annotations, key); value != nil {
			metav1.SetMetaDataAnnotation(meta, key, *value)
		}
	}
	for key, value := range patch.Labels {
		if delete(meta.Labels, key); value != nil {
			metav1.SetMetaDataLabel(meta, key, *value)
		}
	}
	if patch.Finalizers != nil {
		meta.Finalizers = *patch.Finalizers
	}
}
