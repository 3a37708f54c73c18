package health

import (
	healthapi "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/health"
)

// ReviewSpec returns the first fault for which a check with this spec would be disabled, whatever its templates.
func ReviewSpec(spec healthapi.NodeHealthCheckSpec) error {
	_, err := parse(spec)
	return err
}

// Futility says why a check with this spec could remediate none of its selected
// nodes, of which eligible are not excluded. It is empty if the spec is invalid.
func Futility(spec healthapi.NodeHealthCheckSpec, selected, eligible int) machine.Obstacle {
	s, err := parse(spec)
	if err != nil {
		return machine.Obstacle{}
	}
	return s.futility(selected, eligible)
}
