package remediation

import (
	"context"
	"fmt"
	"slices"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
	"node-orchestrator.dev/orchestrator/informers"
)

// This file finds all the remediations of one node, as escalations and operators' requests leave them.

func (w *Workflow) cachedOn(node string) (crs []*CR) {
	for _, cr := range w.Caches.RemediationsOn(node) {
		// The index lags behind our own commits, and the lookup by key does not.
		if cr = w.Caches.Remediation(informers.Key(cr)); cr != nil {
			crs = append(crs, cr)
		}
	}
	return crs
}

// neighbours includes the job's own remediation. The cache has all that this
// term has begun, but a watch that is behind may lack an earlier leader's.
func (j job) neighbours(ctx context.Context) ([]*CR, error) {
	if j.Lagging == nil || !j.Lagging() {
		return j.cachedOn(j.target.Name), nil
	}
	crs, err := j.API.ListRemediations(ctx)
	if err != nil {
		return nil, fmt.Errorf("looking for the node's other remediations: %w", err)
	}
	return slices.DeleteFunc(crs, func(cr *CR) bool { return NodeOf(cr) != j.target.Name }), nil
}

// others finds out what the node's other remediations want of it.
func (s *subject) others(own machine.Record) (found machine.Others) {
	for _, cr := range s.cachedOn(own.Data.Target.Name) {
		record := RecordOf(cr)
		if record == nil || record.UID == own.UID {
			continue
		}
		switch d := record.Data; {
		case record.State == machine.Suspended:
			found.Owing = true
		case d.Claim, d.Fenced && d.Plan.Command == machine.PowerOff && !d.Plan.Restore && !d.Plan.Fabric && record.At.After(own.Data.Began):
			found.Holding = true
		case record.State == machine.Waiting && d.Obstacle.Reason == disruption.ReasonNodeClaimed:
			found.Waiting = true
		}
	}
	return found
}
