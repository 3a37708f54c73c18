// Package v1alpha1 holds Addon and AddonPackage, and the annotations by which
// an operator asks something of an add-on.
//
// +kubebuilder:object:generate=true
// +groupName=node-orchestrator.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "node-orchestrator.dev", Version: "v1alpha1"}

// AddToScheme registers this package's kinds with s.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Addon{}, &AddonList{}, &AddonPackage{}, &AddonPackageList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
