// Package addon decides, for one Addon, which plan runs and which of its steps
// is applied next.
//
// The one effect is to apply a step, and it is safe to repeat. Readiness is an
// observation, so any number of steps may be awaited at once, and waiting
// writes nothing.
package addon

import "node-orchestrator.dev/orchestrator/fsm"

// The states.
const (
	New       fsm.State = "New"
	Starting  fsm.State = "Starting"  // a run is chosen, and its inputs are being recorded
	Applying  fsm.State = "Applying"  // a step's writes are in flight
	Awaiting  fsm.State = "Awaiting"  // steps wait for readiness, or for their next attempt
	Blocked   fsm.State = "Blocked"   // a DaemonSet may not roll while nodes are disrupted
	Ready     fsm.State = "Ready"     // the plan is complete
	Repairing fsm.State = "Repairing" // drift is being undone, or a certificate renewed
	Invalid   fsm.State = "Invalid"   // the spec is refused, and no plan runs
	Failed    fsm.State = "Failed"    // until a retry, a rollback or a new spec
	Removed   fsm.State = "Removed"   // the finalizer may go
)

// eventInto names the one event that leads to each state.
var eventInto = map[fsm.State]fsm.Event{
	Starting: "start", Applying: "apply", Awaiting: "await", Blocked: "block", Ready: "complete",
	Repairing: "repair", Invalid: "refuse", Failed: "fail", Removed: "remove",
}

var table = newTable()

// Machine returns the add-on machine.
func Machine() fsm.Machine[Data, Facts, Effect] {
	return fsm.Machine[Data, Facts, Effect]{Name: "addon", Table: table, Decide: decide}
}

func newTable() *fsm.Table {
	running := []fsm.State{Starting, Applying, Awaiting, Blocked}
	resting := []fsm.State{Ready, Repairing, Invalid, Failed}
	started := append(append([]fsm.State{}, running...), resting...)
	all := append([]fsm.State{New}, started...)
	row := func(to fsm.State, from []fsm.State) fsm.Row { return fsm.Row{Event: eventInto[to], From: from, To: to} }
	t, err := fsm.NewTable(New,
		row(Starting, all), row(Applying, running), row(Awaiting, running), row(Blocked, running),
		row(Ready, started), row(Failed, started), row(Invalid, all), row(Repairing, resting), row(Removed, all),
	)
	if err != nil {
		panic(err) // The rows are constant, so any test finds this.
	}
	return t
}
