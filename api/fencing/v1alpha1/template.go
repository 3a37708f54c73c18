package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// FenceAgentsRemediationTemplateResource is the part of a template that is
// copied into each remediation.
type FenceAgentsRemediationTemplateResource struct {
	// Spec becomes the remediation's spec.
	Spec FenceAgentsRemediationSpec `json:"spec"`
}

// FenceAgentsRemediationTemplateSpec is the content of a template.
type FenceAgentsRemediationTemplateSpec struct {
	// Template is what a health check makes remediations from.
	Template FenceAgentsRemediationTemplateResource `json:"template"`

	// StatusValidationSample is how many of the nodes that the template names
	// are to have their power state read as a test: a count or a percentage.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count from 0 to 2147483647, or a percentage from 0% to 100%"
	StatusValidationSample *intstr.IntOrString `json:"statusValidationSample,omitempty"`
}

// FenceAgentsRemediationTemplateStatus holds the outcome of testing a template.
type FenceAgentsRemediationTemplateStatus struct {
	// Conditions holds FenceAgentStatusValidationSucceeded.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ValidationFailed maps each node that failed the test to the cause.
	ValidationFailed map[string]string `json:"validationFailed,omitempty"`

	// ValidationPassed has an entry for each node that has passed, while the
	// test is under way.
	ValidationPassed map[string]string `json:"validationPassed,omitempty"`
}

// FenceAgentsRemediationTemplate is the pattern from which a NodeHealthCheck
// makes a FenceAgentsRemediation for a failed node.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=fartemplate
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Agent",type=string,JSONPath=`.spec.template.spec.agent`
// +kubebuilder:printcolumn:name="Strategy",type=string,JSONPath=`.spec.template.spec.remediationStrategy`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type FenceAgentsRemediationTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   FenceAgentsRemediationTemplateSpec   `json:"spec,omitempty,omitzero"`
	Status FenceAgentsRemediationTemplateStatus `json:"status,omitempty,omitzero"`
}

// FenceAgentsRemediationTemplateList is a list of FenceAgentsRemediationTemplate objects.
//
// +kubebuilder:object:root=true
type FenceAgentsRemediationTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []FenceAgentsRemediationTemplate `json:"items"`
}
