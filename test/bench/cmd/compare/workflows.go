package main

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"

	health "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	update "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// The chart's accounts.
const controllerAccount, addonAccount = "node-orchestrator", "node-orchestrator-addons"

const (
	allWorkflows = "--workflows=remediation,health,update,addon"
	// A new leader checks ten devices a second until it has been through them all, which is not idling.
	noDeviceChecks = "--device-check-interval=0"
)

const fleetPolicies = `
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: all}
spec: {template: {spec: {agent: %q, sharedparameters: {--records: %q, --plug: "{{.NodeName}}"}}}}
---
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata: {name: all}
spec:
  selector: {matchExpressions: [{key: excluded, operator: DoesNotExist}]}
  minHealthy: 51%%
  remediationTemplate: {apiVersion: fence-agents-remediation.medik8s.io/v1alpha1, kind: FenceAgentsRemediationTemplate, namespace: default, name: all}
---
apiVersion: node-orchestrator.dev/v1alpha1
kind: NodeUpdatePolicy
metadata: {name: all}
spec: {selector: {}}
`

// prepareAllWorkflows sets the product up to run all four in one process, with every node
// under a health check, an update policy and a fence template.
func (t *trial) prepareAllWorkflows(ctx context.Context, args ...string) error {
	if err := t.shareAddonRoles(ctx); err != nil {
		return err
	}
	if err := t.cluster.Apply(ctx, fmt.Appendf(nil, fleetPolicies, recordingAgent, t.recordDir())); err != nil {
		return err
	}
	return t.prepareProduct(append(args, allWorkflows)...)
}

// shareAddonRoles binds the controller's account wherever the add-ons' is bound.
func (t *trial) shareAddonRoles(ctx context.Context) error {
	rbac := rbacclient.NewForConfigOrDie(t.protobuf)
	share := func(subjects *[]rbacv1.Subject) bool {
		*subjects = append(*subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: sandbox.Namespace, Name: controllerAccount})
		return slices.ContainsFunc(*subjects, func(s rbacv1.Subject) bool { return s.Name == addonAccount })
	}
	everywhere, err := rbac.ClusterRoleBindings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, binding := range everywhere.Items {
		if share(&binding.Subjects) {
			if _, err := rbac.ClusterRoleBindings().Update(ctx, &binding, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
	}
	namespaced, err := rbac.RoleBindings(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, binding := range namespaced.Items {
		if share(&binding.Subjects) {
			if _, err := rbac.RoleBindings(binding.Namespace).Update(ctx, &binding, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitCoverage waits until the health check and the update policy say that they have every node.
func (t *trial) awaitCoverage(ctx context.Context) error {
	for field, resource := range map[string]schema.GroupVersionResource{
		"observedNodes": health.GroupVersion.WithResource("nodehealthchecks"), "selected": update.GroupVersion.WithResource("nodeupdatepolicies"),
	} {
		if err := sandbox.Wait(ctx, func(ctx context.Context) error {
			object, err := t.cluster.Dynamic.Resource(resource).Get(ctx, "all", metav1.GetOptions{})
			if err != nil {
				return err
			}
			if count, _, _ := unstructured.NestedInt64(object.Object, "status", field); count != int64(t.world.nodes) {
				return fmt.Errorf("the %s has %d of %d nodes", object.GetKind(), count, t.world.nodes)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
