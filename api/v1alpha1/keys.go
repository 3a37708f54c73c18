package v1alpha1

// Annotations that the orchestrator writes.
const (
	// CheckpointAnnotation holds the committed state of an object's machine.
	CheckpointAnnotation = "node-orchestrator.dev/checkpoint"
	// OutOfServiceAnnotation, on a Node, records that the orchestrator placed
	// the node's out-of-service taint.
	OutOfServiceAnnotation = "node-orchestrator.dev/out-of-service"
)

// Annotations that an operator puts on a remediation.
const (
	// ForgivePowerOnAnnotation lets a remediation end with its machine off.
	ForgivePowerOnAnnotation = "node-orchestrator.dev/forgive-power-on"
	// ApproveQuorumRiskAnnotation lets a control-plane node be fenced although
	// the others do not form a majority.
	ApproveQuorumRiskAnnotation = "node-orchestrator.dev/approve-quorum-risk"
)
