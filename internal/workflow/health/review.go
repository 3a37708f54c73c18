package health

import healthapi "node-orchestrator.dev/orchestrator/api/health/v1alpha1"

// ReviewSpec returns the first fault for which a check with this spec would be disabled, whatever its templates.
func ReviewSpec(spec healthapi.NodeHealthCheckSpec) error {
	_, err := parse(spec)
	return err
}
