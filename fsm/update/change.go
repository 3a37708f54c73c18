package update

import "time"

// Change is what a transition does to the Node. It is written in one
// compare-and-swap with the record, so no order, cordon or label of ours can
// exist without the record that will undo it, nor the other way round.
type Change struct {
	// Markers are written where they are not empty.
	Markers Markers
	// Each of the others is left alone if it is nil. An empty text removes the annotation.
	Version, BootID    *string
	Cordoned, Excluded *bool
}

// ChangeOf returns what has to be written together with next.
func ChangeOf(previous, next Record) Change {
	var c Change
	if previous.Seq == next.Seq {
		return c // A lost record is being put back.
	}
	switch attempt := next.Data.Attempt; next.Event {
	case OnStart:
		c.Markers.Wanted, c.Version = Prepare, &attempt.To
	case onPerform:
		c.Markers.Wanted = Perform
	case onResume:
		c.Markers = Markers{Wanted: Perform, Active: Perform, Progress: Ready}
	case onExclude:
		c.Excluded = new(true)
	case OnDrain:
		c.Cordoned = new(true)
	case OnReboot:
		c.Markers.Wanted, c.BootID = Reboot, &attempt.BootID
	case onRetract:
		c = Recalled()
		c.Cordoned = new(true)
	case onRecall:
		c = Recalled()
	case OnReset, OnWithdraw, OnAbort, onSoak, OnSucceed, OnFail:
		c.Markers, c.Version, c.BootID = Fresh(), new(""), new("")
		if previous.Data.Cordon {
			c.Cordoned = new(false)
		}
		if previous.Data.Excluded {
			c.Excluded = new(false)
		}
	}
	return c
}

// Recalled takes a reboot order back. Anyone may write it while the order is untaken, and the attempt is then withdrawn.
func Recalled() Change { return Change{Markers: Markers{Wanted: Perform}, BootID: new("")} }

// Shield is the time until which the record's node must not be fenced, or zero.
func Shield(record Record) time.Time {
	if record.State == Rebooting || record.State == Verifying {
		return record.Data.Wait.At
	}
	return time.Time{}
}
