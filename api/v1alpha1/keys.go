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

// Annotations that an operator puts on a NodeHealthCheck.
const (
	// ApproveDomainAnnotation names held failure domains, separated by commas,
	// whose present failures may be remediated. It is removed once it is read.
	ApproveDomainAnnotation = "node-orchestrator.dev/approve-domain"
	// SkipWaitAnnotation, if "true", has a node that is not Ready remediated
	// at once when its fence device reports it off.
	SkipWaitAnnotation = "node-orchestrator.dev/skip-wait-when-off"
)

// What the fence limit leaves on a Node.
const (
	// FencesAnnotation lists the times of the node's recent fences.
	FencesAnnotation = "node-orchestrator.dev/fences"
	// QuarantineTaint is the key of the NoSchedule taint of a node that has
	// exceeded the fence limit. Removing it ends the quarantine.
	QuarantineTaint = "node-orchestrator.dev/quarantined"
)
