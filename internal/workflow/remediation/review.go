package remediation

import (
	"time"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
)

// Limits returns a spec's attempts, the limit of each and the pause between two, with their defaults.
// Its error starts with the name of the field at fault.
func Limits(spec fencing.FenceAgentsRemediationSpec) (attempts int, timeout, interval time.Duration, err error) {
	plan, err := planOf(spec, "")
	return plan.MaxAttempts, plan.Timeout, plan.Interval, err
}
