package health

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	machine "node-orchestrator.dev/orchestrator/fsm/health"
)

// A decision comes from caches, which may be a minute behind after an outage
// of the API server. This file reads live whatever could forbid it.

// readFleet lists the Nodes for the thresholds and holds, once for a batch that needs them.
func (j *job) readFleet(ctx context.Context) {
	if !slices.ContainsFunc(j.record.Effect.Actions, func(a machine.Action) bool { return a.Verb.Braked() }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	j.fleet, j.fleetErr = j.API.ListNodes(ctx)
}

func (j job) liveCheck(ctx context.Context, name string) (*Check, error) {
	check, err := j.API.GetCheck(ctx, name)
	if err == nil && (check == nil || string(check.UID) != j.record.UID) {
		err = errors.New("the check has been deleted")
	}
	return check, err
}

// checkBrakes returns an error unless the action would still be chosen, and we still lead.
func (j job) checkBrakes(ctx context.Context, a machine.Action) error {
	if j.fleetErr != nil {
		return fmt.Errorf("listing the nodes: %w", j.fleetErr)
	}
	made, err := j.reread(ctx, a.Node)
	if err != nil {
		return err
	}
	check, err := j.liveCheck(ctx, j.check.Name)
	if err != nil {
		return err
	}
	spec, err := parse(check.Spec)
	if err != nil {
		return err
	}
	policy, err := j.API.GetPolicy(ctx)
	if err != nil {
		return fmt.Errorf("reading the DisruptionPolicy: %w", err)
	}
	live := &subject{Workflow: j.Workflow, check: check}
	live.survey(spec, policy, j.fleet, j.record.Data, made)
	if why := machine.Brake(j.record, a, live.facts, j.Now()); why != (machine.Obstacle{}) {
		return errors.New(why.Message)
	}
	return j.Leader.Leading()
}

// reread returns the job's remediations with those of one node as they are now, since an operator's abort is on them.
func (j job) reread(ctx context.Context, node string) (map[string][]*Object, error) {
	made := maps.Clone(j.made)
	made[node] = nil
	for _, cached := range j.made[node] {
		o, err := j.API.GetObject(ctx, Kind{cached.GetAPIVersion(), cached.GetKind()}, cached.GetNamespace(), cached.GetName())
		if err != nil {
			return nil, err
		}
		if o != nil {
			made[node] = append(made[node], o)
		}
	}
	return made, nil
}
