package service

import (
	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	health "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/devicecheck"
)

// assembleChecker wires the device checks, and the cache of NodeHealthChecks that they share with the health workflow.
func (s *service) assembleChecker() {
	s.healthChecks = informers.New(s.clients.Health, "nodehealthchecks", &health.NodeHealthCheck{}, s.Log, informers.Options[*health.NodeHealthCheck]{})
	templates := informers.New(s.clients.Fencing, "fenceagentsremediationtemplates", &fencing.FenceAgentsRemediationTemplate{}, s.Log,
		informers.Options[*fencing.FenceAgentsRemediationTemplate]{})
	s.caches = append(s.caches, s.healthChecks, templates)
	s.checker = &devicecheck.Checker{Templates: templates, Secrets: s.remediations.cluster, Devices: s.devices}
}
