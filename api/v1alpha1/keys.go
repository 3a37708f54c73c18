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

// Requests that an operator makes by annotation. The value may say who asks
// and why. Each is recorded in the history, and removed once it is read.
const (
	// ResumeAnnotation ends a NodeUpdatePolicy's halt. Its bad versions stay barred.
	ResumeAnnotation = "node-orchestrator.dev/resume"
	// RetryAnnotation asks for another try now. On a NodeUpdatePolicy it ends a
	// halt and forgets the bad versions; on a Node it ends an update's back-off.
	RetryAnnotation = "node-orchestrator.dev/retry"
	// AbortAnnotation stops the work under way, as far as that is safe.
	AbortAnnotation = "node-orchestrator.dev/abort"
)
