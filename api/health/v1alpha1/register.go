// Package v1alpha1 holds NodeHealthCheck, which is wire-compatible with the
// kind of the medik8s Node Health Check operator.
//
// +kubebuilder:object:generate=true
// +groupName=remediation.medik8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "remediation.medik8s.io", Version: "v1alpha1"}

// AddToScheme registers this package's kinds with s.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &NodeHealthCheck{}, &NodeHealthCheckList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
