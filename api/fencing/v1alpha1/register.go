// Package v1alpha1 holds the fencing kinds, which are wire-compatible with
// those of the medik8s Fence Agents Remediation operator from v0.4.0 on.
//
// +kubebuilder:object:generate=true
// +groupName=fence-agents-remediation.medik8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "fence-agents-remediation.medik8s.io", Version: "v1alpha1"}

// AddToScheme registers this package's kinds with s.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&FenceAgentsRemediation{}, &FenceAgentsRemediationList{},
		&FenceAgentsRemediationTemplate{}, &FenceAgentsRemediationTemplateList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
