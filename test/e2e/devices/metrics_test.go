package devices_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	health "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	update "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// The node meets every workflow, and then no series at all may have its name, or that of its check or policy.
func TestS6SeriesGoWithTheirObjects(t *testing.T) {
	t.Parallel()
	l := &lab{Cluster: sandbox.ForTest(t, sandbox.Options{CRDs: []string{"deploy/crds"}})}
	var err error
	l.replica, err = l.StartReplica(t.Context(), sandbox.ReplicaOptions{})
	must(t, err)
	m, err := l.AddMachine(t.Context(), sandbox.MachineOptions{
		Name: "passing-node", Labels: map[string]string{"test": "passing", update.InterfaceVersionLabel: "2.0.0"},
	})
	must(t, err)
	l.machine(t, "staying")
	l.password(t, "power", bmc.Password)
	l.apply(t, redfishTemplate("power", m))
	must(t, l.Apply(t.Context(), []byte(`
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata: {name: passing-check}
spec:
  selector: {matchLabels: {test: passing}}
  minHealthy: 0
  unhealthyConditions: [{type: Ready, status: Unknown, duration: 1s}]
  remediationTemplate:
    {apiVersion: fence-agents-remediation.medik8s.io/v1alpha1, kind: FenceAgentsRemediationTemplate, namespace: default, name: power}
---
apiVersion: node-orchestrator.dev/v1alpha1
kind: NodeUpdatePolicy
metadata: {name: passing-policy}
spec: {selector: {matchLabels: {test: passing}}}
`)))
	await := func(text string, want bool) {
		t.Helper()
		sandbox.Eventually(t, func(context.Context) error {
			var found []string
			for line := range strings.Lines(l.metrics(t)) {
				if strings.Contains(line, text) {
					found = append(found, line)
				}
			}
			if (found != nil) != want {
				return fmt.Errorf("the series with %s are %q", text, found)
			}
			return nil
		})
	}
	must(t, m.Fail(t.Context()))
	await(`nodehealthcheck_unhealthy_node_duration_seconds_count{name="passing-node"`, true)
	await(`kured_reboot_required{node="passing-node"`, true)
	await(`policy="passing-policy"`, true)

	m.Hang()
	must(t, l.Core.Nodes().Delete(t.Context(), m.Name, metav1.DeleteOptions{}))
	await("passing-node", false)
	must(t, l.Dynamic.Resource(health.GroupVersion.WithResource("nodehealthchecks")).
		Delete(t.Context(), "passing-check", metav1.DeleteOptions{}))
	must(t, l.Dynamic.Resource(update.GroupVersion.WithResource("nodeupdatepolicies")).
		Delete(t.Context(), "passing-policy", metav1.DeleteOptions{}))
	await("passing", false)
}
