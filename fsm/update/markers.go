package update

// Action is a step of the Bottlerocket update operator's v0.1 protocol.
type Action string

// The actions, as they are spelled on a Node.
const (
	NoAction   Action = "unknown"
	Stabilize  Action = "stabilize"
	ResetState Action = "reset-state"
	Prepare    Action = "prepare-update"
	Perform    Action = "perform-update"
	Reboot     Action = "reboot-update"
)

// Progress says how the agent's active step is going.
type Progress string

// The kinds of progress that an agent writes.
const (
	NoProgress Progress = "unknown"
	Ready      Progress = "ready"
	Busy       Progress = "busy"
	Errored    Progress = "error"
)

// Markers are the four values that the controller and the agent exchange. A missing one is empty.
type Markers struct {
	Wanted, Active Action
	Progress       Progress
	// Available is "true", "false" or "unknown".
	Available string
}
