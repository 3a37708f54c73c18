package render

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"node-orchestrator.dev/orchestrator/internal/addon/manifest"
)

// successor returns the API version that replaced a removed one and, unless
// an object means the same there, what differs. Both are empty for a version in service.
func successor(apiVersion, kind string) (version, differs string) {
	switch apiVersion + " " + kind {
	case "policy/v1beta1 PodDisruptionBudget":
		return "policy/v1", ""
	case "batch/v1beta1 CronJob":
		return "batch/v1", ""
	case "autoscaling/v2beta2 HorizontalPodAutoscaler":
		return "autoscaling/v2", ""
	case "autoscaling/v2beta1 HorizontalPodAutoscaler":
		return "autoscaling/v2", "metric targets have another shape"
	case "scheduling.k8s.io/v1beta1 PriorityClass":
		return "scheduling.k8s.io/v1", ""
	case "storage.k8s.io/v1beta1 StorageClass", "storage.k8s.io/v1beta1 CSIDriver":
		return "storage.k8s.io/v1", ""
	case "coordination.k8s.io/v1beta1 Lease":
		return "coordination.k8s.io/v1", ""
	case "node.k8s.io/v1beta1 RuntimeClass":
		return "node.k8s.io/v1", ""
	case "apiregistration.k8s.io/v1beta1 APIService":
		return "apiregistration.k8s.io/v1", ""
	case "networking.k8s.io/v1beta1 IngressClass", "extensions/v1beta1 NetworkPolicy":
		return "networking.k8s.io/v1", ""
	case "networking.k8s.io/v1beta1 Ingress", "extensions/v1beta1 Ingress":
		return "networking.k8s.io/v1", "every path needs a pathType, and backends have another shape"
	case "apiextensions.k8s.io/v1beta1 CustomResourceDefinition":
		return "apiextensions.k8s.io/v1", "every version needs a structural schema, and unknown fields are pruned"
	case "admissionregistration.k8s.io/v1beta1 MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1beta1 ValidatingWebhookConfiguration":
		return "admissionregistration.k8s.io/v1", "sideEffects is required, and the failure policy has another default"
	case "discovery.k8s.io/v1beta1 EndpointSlice":
		return "discovery.k8s.io/v1", "topology is gone"
	case "policy/v1beta1 PodSecurityPolicy", "extensions/v1beta1 PodSecurityPolicy":
		return "", "Pod Security admission took its place"
	}
	switch apiVersion {
	case "rbac.authorization.k8s.io/v1beta1":
		return "rbac.authorization.k8s.io/v1", ""
	case "rbac.authorization.k8s.io/v1alpha1":
		return "rbac.authorization.k8s.io/v1", "subjects name their API differently"
	case "extensions/v1beta1", "apps/v1beta1", "apps/v1beta2":
		return "apps/v1", "the selector is required, and rollouts may have other defaults"
	}
	return "", ""
}

// modernise moves an object off a removed API version if that loses nothing, as it never does for one that is to be deleted.
func modernise(object *unstructured.Unstructured, deleting bool) error {
	version, differs := successor(object.GetAPIVersion(), object.GetKind())
	switch {
	case differs != "" && !deleting && version == "":
		return fmt.Errorf("%s uses %s, which Kubernetes has removed: %s", manifest.Describe(object), object.GetAPIVersion(), differs)
	case differs != "" && !deleting:
		return fmt.Errorf("%s uses %s, which Kubernetes has removed, and cannot be converted without loss: in %s %s",
			manifest.Describe(object), object.GetAPIVersion(), version, differs)
	case version == "":
		return nil
	}
	object.SetAPIVersion(version)
	// An empty selector chose no pod in v1beta1, and chooses all in v1. A missing one chooses none in both.
	if spec := manifest.Map(object.Object, "spec"); version == "policy/v1" {
		if selector := manifest.Map(spec, "selector"); len(manifest.Map(selector, "matchLabels"))+len(manifest.Maps(selector, "matchExpressions")) == 0 {
			delete(spec, "selector")
		}
	}
	return nil
}
