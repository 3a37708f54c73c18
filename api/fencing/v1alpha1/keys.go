package v1alpha1

// Names on the wire, shared with the medik8s operators.
const (
	// Finalizer keeps a remediation until its node's power is restored and its
	// taints are lifted.
	Finalizer = "fence-agents-remediation.medik8s.io/far-finalizer"
	// NodeNameAnnotation names the node to fence. Without it, the node is the
	// one that shares the remediation's name.
	NodeNameAnnotation = "remediation.medik8s.io/node-name"
	// TimedOutAnnotation, with any value, interrupts a remediation.
	TimedOutAnnotation = "remediation.medik8s.io/nhc-timed-out"
	// TaintKey is the key of the NoSchedule taint on a node under remediation.
	TaintKey = "remediation.medik8s.io/fence-agents-remediation"
	// LegacyTaintKey is the key of the NoExecute taint that Fence Agents
	// Remediation used up to v0.6.
	LegacyTaintKey = "medik8s.io/fence-agents-remediation"
	// DefaultSharedSecretName is the Secret that is read, if it exists, when a
	// spec names no shared Secret.
	DefaultSharedSecretName = "fence-agents-credentials-shared"
)

// Values of a spec's RemediationStrategy.
const (
	// ResourceDeletion force-deletes the pods of the fenced node, and has its
	// volumes detached.
	ResourceDeletion = "ResourceDeletion"
	// OutOfServiceTaint has Kubernetes delete the pods of the fenced node and
	// detach their volumes.
	OutOfServiceTaint = "OutOfServiceTaint"
)

// Condition types.
const (
	// ConditionProcessing is true while a remediation is under way.
	ConditionProcessing = "Processing"
	// ConditionActionSucceeded is true once the node is known to be fenced.
	ConditionActionSucceeded = "FenceAgentActionSucceeded"
	// ConditionSucceeded is true once the node's workloads are released.
	ConditionSucceeded = "Succeeded"
	// ConditionVolumesDetached is true once the node's volumes are detached. It is absent if there were none.
	ConditionVolumesDetached = "VolumesDetached"
	// ConditionPowerRestored is true once the node is powered on again.
	ConditionPowerRestored = "PowerRestored"
)
