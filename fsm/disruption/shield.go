package disruption

import "time"

// Pool is a set of nodes of which only so many may be out of service, for whatever reason.
type Pool struct {
	// Name is that of the NodeUpdatePolicy.
	Name string
	// MaxUnavailable counts the pool's claimed nodes together with Unavailable.
	MaxUnavailable int
	// Unavailable are the members that are down, cordoned, being fenced or soaking, sorted.
	Unavailable []string
}

// Hold keeps updates from starting or rebooting a node while an add-on rolls a DaemonSet.
type Hold struct {
	// Holder is the Addon's "namespace/name", and UID its identity.
	Holder, UID string
	// Until is the deadline of its step.
	Until time.Time
}
