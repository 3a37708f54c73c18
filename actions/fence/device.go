package fence

// Device is one node's fence device, checked against its agent.
type Device struct {
	// Agent is the agent's file name.
	Agent string
	// Action is Reboot or Off, as the user asked. OffOnly devices always have Off.
	Action Action
	// Protocol says which commands make up a fence.
	Protocol Protocol
	// CanStatus, CanOn and CanReboot say which actions Run accepts besides Off.
	CanStatus, CanOn, CanReboot bool
	// Pinned holds the spec's device-identifying options, for Source.Pinned.
	Pinned map[string]string
	// Fingerprint is equal for two nodes on one device.
	Fingerprint string
	// Address describes the device to people.
	Address string
}
