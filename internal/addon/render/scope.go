package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"node-orchestrator.dev/orchestrator/internal/addon/manifest"
)

// clusterScoped lists the kinds of a built-in API group that have no namespace.
func clusterScoped(group string) (kinds string, builtIn bool) {
	switch group {
	case "":
		return "Namespace Node PersistentVolume ComponentStatus", true
	case "admissionregistration.k8s.io":
		return "MutatingWebhookConfiguration ValidatingWebhookConfiguration MutatingAdmissionPolicy MutatingAdmissionPolicyBinding " +
			"ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding", true
	case "apiextensions.k8s.io":
		return "CustomResourceDefinition", true
	case "apiregistration.k8s.io":
		return "APIService", true
	case "certificates.k8s.io":
		return "CertificateSigningRequest ClusterTrustBundle", true
	case "flowcontrol.apiserver.k8s.io":
		return "FlowSchema PriorityLevelConfiguration", true
	case "networking.k8s.io":
		return "IngressClass IPAddress ServiceCIDR", true
	case "node.k8s.io":
		return "RuntimeClass", true
	case "policy", "extensions":
		return "PodSecurityPolicy", true
	case "rbac.authorization.k8s.io":
		return "ClusterRole ClusterRoleBinding", true
	case "resource.k8s.io":
		return "DeviceClass DeviceTaintRule ResourceSlice", true
	case "scheduling.k8s.io":
		return "PriorityClass", true
	case "storage.k8s.io":
		return "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass", true
	case "apps", "autoscaling", "batch", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io":
		return "", true
	}
	return "", false
}

// place gives a namespaced object its namespace, and takes it from any other.
func (p *pass) place(object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	namespaced, err := p.guessScope(kind.GroupKind())
	if err != nil {
		return err
	}
	if p.instance.Namespaced != nil {
		defer p.pause(time.Now())
		answer, known, err := p.instance.Namespaced(kind)
		if err != nil {
			return fmt.Errorf("%w: the scope of %s: %w", ErrLookup, kind.Kind, err)
		}
		if known && answer != namespaced {
			namespaced, p.outside = answer, true
		}
	}
	if namespaced {
		object.SetNamespace(p.namespaceOf(object))
	} else {
		object.SetNamespace("")
	}
	return nil
}

// guessScope reports whether a kind is namespaced, without asking the cluster.
func (p *pass) guessScope(kind schema.GroupKind) (bool, error) {
	if kinds, builtIn := clusterScoped(kind.Group); builtIn {
		return !slices.Contains(strings.Fields(kinds), kind.Kind), nil
	}
	if p.defined == nil {
		p.defined = map[schema.GroupKind]string{}
		for index := range p.order {
			task, err := p.draft(index)
			if err != nil {
				return false, err
			}
			for _, object := range task.Objects {
				if manifest.IsCRD(object) {
					group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
					name, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
					p.defined[schema.GroupKind{Group: group, Kind: name}], _, _ = unstructured.NestedString(object.Object, "spec", "scope")
				}
			}
		}
	}
	return p.defined[kind] != "Cluster", nil
}
