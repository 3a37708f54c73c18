package remediation

import (
	"context"
	"time"

	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
)

// This file lets the requests that lead to a release go first, since until then
// the node's workloads are down. Nothing here bears on what is done, only on when.

const (
	// headStart is how long a step has the API server to itself, before the status tells of it.
	headStart = 75 * time.Millisecond
	// yieldLimit is the longest that a status or a power-on waits for other remediations.
	yieldLimit = 30 * time.Second
	yieldPoll  = 250 * time.Millisecond
)

func (w *Workflow) crowded() bool { return w.Crowded != nil && w.Crowded() }

// unhurried returns how long the status can wait. An outcome or a setback never does.
func (w *Workflow) unhurried(record machine.Record) time.Duration {
	onItsWay := record.State == machine.Fencing || record.State == machine.Confirming || record.State == machine.Releasing
	now := w.Clock.Now()
	switch age := now.Sub(record.At); {
	case !onItsWay, record.Data.Setbacks > 0, age < 0:
	case age < headStart:
		return headStart - age
	case w.crowded() && age < yieldLimit:
		return 4 * yieldPoll
	}
	return 0
}

// yield holds back the first power-on of a machine whose workloads are already elsewhere.
func (j job) yield(ctx context.Context) error {
	if d := j.record.Data; j.effect.Kind != machine.PowerOn || d.Success == "" || d.PowerOns > 0 {
		return nil
	}
	for waited := time.Duration(0); waited < yieldLimit; waited += yieldPoll {
		if !j.crowded() {
			break
		}
		if err := j.Clock.Sleep(ctx, yieldPoll); err != nil {
			return err
		}
	}
	return nil
}
