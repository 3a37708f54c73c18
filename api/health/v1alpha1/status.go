package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeHealthCheckStatus reports what a check sees and does.
type NodeHealthCheckStatus struct {
	// ObservedNodes is the number of selected nodes.
	ObservedNodes *int `json:"observedNodes,omitempty"`

	// HealthyNodes is the number of selected nodes that show no sign of failure
	// and have no remediation left.
	HealthyNodes *int `json:"healthyNodes,omitempty"`

	// UnhealthyNodes lists the failed nodes, whether or not their remediation is
	// withheld.
	// +listType=map
	// +listMapKey=name
	UnhealthyNodes []UnhealthyNode `json:"unhealthyNodes,omitempty"`

	// InFlightRemediations is what old releases of the medik8s operator wrote in
	// place of unhealthyNodes.
	InFlightRemediations map[string]metav1.Time `json:"inFlightRemediations,omitempty"`

	// Conditions are Disabled, StormActive, StormCooldownActive, DomainHeld and
	// CannotRemediate.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Phase is the first that applies of Disabled, Paused, Remediating and
	// Enabled.
	Phase string `json:"phase,omitempty"`

	// Reason explains the phase.
	Reason string `json:"reason,omitempty"`

	// LastUpdateTime is when another field of the status last changed.
	LastUpdateTime *metav1.Time `json:"lastUpdateTime,omitempty"`
}

// UnhealthyNode is a failed node and what has been tried on it.
type UnhealthyNode struct {
	// Name is the node's name.
	Name string `json:"name"`

	// Remediations has an entry for each step started.
	Remediations []Remediation `json:"remediations,omitempty"`

	// ConditionsHealthyTimestamp is when the node began to look healthy while it
	// still had remediations.
	ConditionsHealthyTimestamp *metav1.Time `json:"conditionsHealthyTimestamp,omitempty"`

	// HealthyDelayed is true while healthyDelay keeps the node's remediations.
	HealthyDelayed *bool `json:"healthyDelayed,omitempty"`
}

// Remediation is one object made from a template.
type Remediation struct {
	// Resource points to the object.
	Resource ObjectReference `json:"resource"`

	// Started is when the object was created.
	Started metav1.Time `json:"started"`

	// TimedOut is when the step was given up.
	TimedOut *metav1.Time `json:"timedOut,omitempty"`

	// TemplateName is the name of the object's template.
	TemplateName string `json:"templateName,omitempty"`
}
