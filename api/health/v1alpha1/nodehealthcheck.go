package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Durations are strings because the peer's schema admits values that overflow
// time.Duration, and one such object would fail the decoding of a whole list.

// NodeHealthCheckSpec says which nodes to watch, when one has failed and what
// to do about it.
//
// +kubebuilder:validation:XValidation:rule="has(self.selector)",message="selector is required"
// +kubebuilder:validation:XValidation:rule="has(self.minHealthy) != has(self.maxUnhealthy)",message="set exactly one of minHealthy and maxUnhealthy"
// +kubebuilder:validation:XValidation:rule="has(self.remediationTemplate) != (has(self.escalatingRemediations) && size(self.escalatingRemediations) > 0)",message="set exactly one of remediationTemplate and escalatingRemediations"
// +kubebuilder:validation:XValidation:rule="!has(self.maxUnhealthy) || !(has(self.remediationTemplate) && has(self.remediationTemplate.kind) && self.remediationTemplate.kind == 'MachineDeletionRemediationTemplate' || has(self.escalatingRemediations) && self.escalatingRemediations.exists(s, has(s.remediationTemplate.kind) && s.remediationTemplate.kind == 'MachineDeletionRemediationTemplate'))",message="use minHealthy, not maxUnhealthy, with a MachineDeletionRemediationTemplate"
type NodeHealthCheckSpec struct {
	// Selector picks the nodes to watch.
	// +kubebuilder:validation:XValidation:rule="has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="selector must not be empty"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, has(e.values) && size(e.values) > 0 ? e.operator in ['In', 'NotIn'] : e.operator in ['Exists', 'DoesNotExist'])",message="an operator must be In or NotIn with values, or Exists or DoesNotExist without"
	Selector metav1.LabelSelector `json:"selector,omitempty,omitzero"`

	// UnhealthyConditions lists the signs of failure. Any one is enough.
	// +listType=map
	// +listMapKey=type
	// +listMapKey=status
	// +kubebuilder:default={{type:Ready,status:"False",duration:"300s"},{type:Ready,status:Unknown,duration:"300s"}}
	UnhealthyConditions []UnhealthyCondition `json:"unhealthyConditions,omitempty"`

	// MinHealthy is how many of the selected nodes must be healthy for any to be
	// remediated: a count, or a percentage that is rounded up.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^((100|[0-9]{1,2})%|[0-9]+)$`
	// +kubebuilder:validation:XValidation:rule="type(self) != int || self >= 0 && self <= 2147483647",message="a count must be from 0 to 2147483647"
	MinHealthy *intstr.IntOrString `json:"minHealthy,omitempty"`

	// MaxUnhealthy is how many of the selected nodes may be unhealthy for any to
	// be remediated: a count, or a percentage that is rounded up.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^((100|[0-9]{1,2})%|[0-9]+)$`
	// +kubebuilder:validation:XValidation:rule="type(self) != int || self >= 0 && self <= 2147483647",message="a count must be from 0 to 2147483647"
	MaxUnhealthy *intstr.IntOrString `json:"maxUnhealthy,omitempty"`

	// RemediationTemplate is the template from which a failed node's remediation
	// is made.
	RemediationTemplate *ObjectReference `json:"remediationTemplate,omitempty"`

	// EscalatingRemediations are templates to try in turn until the node
	// recovers.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.order == b.order))",message="each step needs an order of its own"
	EscalatingRemediations []EscalatingRemediation `json:"escalatingRemediations,omitempty"`

	// PauseRequests pauses the check while it has any entry. Each is free text
	// that says who asks and why.
	PauseRequests []string `json:"pauseRequests,omitempty"`

	// HealthyDelay is how long a node must look healthy before its remediations
	// are deleted. If negative, they stay until a person confirms the node.
	// +kubebuilder:validation:Pattern=`^-?([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) <= duration('2562047h')",message="healthyDelay must be a duration such as 5m, below 292 years"
	HealthyDelay string `json:"healthyDelay,omitempty"`

	// StormCooldownDuration is how long remediation stays withheld after enough
	// nodes are healthy again.
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="stormCooldownDuration must be a duration such as 5m, below 292 years"
	StormCooldownDuration string `json:"stormCooldownDuration,omitempty"`
}

// UnhealthyCondition is a node condition that means failure once it has lasted.
type UnhealthyCondition struct {
	// Type is the node condition's type, such as Ready.
	// +kubebuilder:validation:MinLength=1
	Type string `json:"type"`

	// Status is the node condition's status, such as Unknown.
	// +kubebuilder:validation:MinLength=1
	Status string `json:"status"`

	// Duration is how long the condition must have had that status.
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="duration must be a duration such as 300s, below 292 years"
	Duration string `json:"duration"`
}

// EscalatingRemediation is one step of an escalation.
type EscalatingRemediation struct {
	// RemediationTemplate is the template from which the step's remediation is
	// made.
	RemediationTemplate ObjectReference `json:"remediationTemplate"`

	// Order places the step. The lowest goes first.
	Order int `json:"order"`

	// Timeout is how long the node has to recover before the next step starts.
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('60s')",message="a step's timeout must be at least 60s and below 292 years"
	Timeout string `json:"timeout"`
}

// ObjectReference points to a template or a remediation. It has the JSON form
// of the core API's ObjectReference.
//
// +structType=atomic
type ObjectReference struct {
	// APIVersion is the object's group and version.
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is the object's kind.
	Kind string `json:"kind,omitempty"`
	// Namespace is the object's namespace, if its kind has one.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name.
	Name string `json:"name,omitempty"`
	// UID tells the object from others that have had its name.
	UID types.UID `json:"uid,omitempty"`
	// ResourceVersion is accepted and ignored.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// FieldPath is accepted and ignored.
	FieldPath string `json:"fieldPath,omitempty"`
}

// NodeHealthCheck watches a set of nodes and makes a remediation for each one
// that fails.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=nhc
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="has(self.spec)",message="spec is required"
// +kubebuilder:validation:XValidation:rule="!has(self.spec) || !has(oldSelf.spec) || !has(oldSelf.status) || !has(oldSelf.status.unhealthyNodes) || !oldSelf.status.unhealthyNodes.exists(n, has(n.remediations) && size(n.remediations) > 0) || (has(self.spec.selector) ? has(oldSelf.spec.selector) && self.spec.selector == oldSelf.spec.selector : !has(oldSelf.spec.selector)) && (has(self.spec.remediationTemplate) ? has(oldSelf.spec.remediationTemplate) && self.spec.remediationTemplate == oldSelf.spec.remediationTemplate : !has(oldSelf.spec.remediationTemplate)) && (has(self.spec.escalatingRemediations) ? has(oldSelf.spec.escalatingRemediations) && self.spec.escalatingRemediations == oldSelf.spec.escalatingRemediations : !has(oldSelf.spec.escalatingRemediations))",message="selector, remediationTemplate and escalatingRemediations cannot change while a node is being remediated"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Observed",type=integer,JSONPath=`.status.observedNodes`
// +kubebuilder:printcolumn:name="Healthy",type=integer,JSONPath=`.status.healthyNodes`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Reason",type=string,priority=1,JSONPath=`.status.reason`
type NodeHealthCheck struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   NodeHealthCheckSpec   `json:"spec,omitempty,omitzero"`
	Status NodeHealthCheckStatus `json:"status,omitempty,omitzero"`
}

// NodeHealthCheckList is a list of NodeHealthCheck objects.
//
// +kubebuilder:object:root=true
type NodeHealthCheckList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeHealthCheck `json:"items"`
}
