package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Durations are strings because the peer's schema admits values that overflow
// time.Duration, and such an object could not be read at all.
//
// Every CEL rule sits on the field that it judges. The API server forgives a
// rule whose field is unchanged, so an object stored under a looser schema can
// still lose its finalizer. It does not forgive a rule that cannot be evaluated,
// so none calls duration(), and an overflow is left for the controller to report.

// FenceAgentsRemediationSpec says how to reach a node's power switch and how to
// release the node's workloads.
type FenceAgentsRemediationSpec struct {
	// Agent is a program in the agent directory, such as fence_ipmilan, or one
	// of the drivers fence_builtin_redfish and fence_builtin_ipmi.
	// +kubebuilder:validation:Pattern=`fence_.+`
	// +kubebuilder:validation:XValidation:rule="!self.contains('/')",message="agent must be a name such as fence_ipmilan, not a path"
	Agent string `json:"agent"`

	// SharedParameters maps an agent option, such as --username, to its value
	// for every node. {{.NodeName}} in a value becomes the node's name.
	SharedParameters map[string]string `json:"sharedparameters,omitempty"`

	// NodeParameters maps an agent option to a value for each node name. It
	// overrides sharedparameters.
	NodeParameters map[string]map[string]string `json:"nodeparameters,omitempty"`

	// RetryCount is the number of attempts in all, the first included. Zero
	// means 5.
	// +kubebuilder:default=5
	RetryCount int `json:"retrycount,omitempty"`

	// RetryInterval is the pause between two attempts.
	// +kubebuilder:default="5s"
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$`
	RetryInterval string `json:"retryinterval,omitempty"`

	// Timeout is how long one run of the agent may take before it is killed.
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$`
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="timeout must be above zero"
	Timeout string `json:"timeout,omitempty"`

	// RemediationStrategy says how workloads are released from the fenced node.
	// ResourceDeletion force-deletes its pods. OutOfServiceTaint has Kubernetes
	// delete them and detach their volumes.
	// +kubebuilder:default=ResourceDeletion
	// +kubebuilder:validation:Enum=ResourceDeletion;OutOfServiceTaint
	RemediationStrategy string `json:"remediationStrategy,omitempty"`

	// NodeSecretNames maps a node name to a Secret in this namespace that holds
	// agent options for that node. They override those of the shared Secret.
	NodeSecretNames map[string]string `json:"nodeSecretNames,omitempty"`

	// SharedSecretName is a Secret in this namespace that holds agent options
	// for every node. If unset, fence-agents-credentials-shared is read when it
	// exists.
	SharedSecretName *string `json:"sharedSecretName,omitempty"`
}

// FenceAgentsRemediationStatus reports how far a remediation has come.
type FenceAgentsRemediationStatus struct {
	// Conditions are Processing, FenceAgentActionSucceeded, Succeeded and
	// PowerRestored.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// LastUpdateTime is when a condition last changed.
	LastUpdateTime *metav1.Time `json:"lastUpdateTime,omitempty"`
}

// FenceAgentsRemediation asks for one node to be fenced: the node named by the
// remediation.medik8s.io/node-name annotation, or else by the object's name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=far
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Agent",type=string,JSONPath=`.spec.agent`
// +kubebuilder:printcolumn:name="Succeeded",type=string,JSONPath=`.status.conditions[?(@.type=="Succeeded")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Succeeded")].reason`
// +kubebuilder:printcolumn:name="Power-Restored",type=string,JSONPath=`.status.conditions[?(@.type=="PowerRestored")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Succeeded")].message`
type FenceAgentsRemediation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   FenceAgentsRemediationSpec   `json:"spec,omitempty,omitzero"`
	Status FenceAgentsRemediationStatus `json:"status,omitempty,omitzero"`
}

// FenceAgentsRemediationList is a list of FenceAgentsRemediation objects.
//
// +kubebuilder:object:root=true
type FenceAgentsRemediationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []FenceAgentsRemediation `json:"items"`
}
