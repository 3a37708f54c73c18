package addoncli

import (
	"context"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// startAllWorkflows runs the add-ons in one process with the rest. The chart has no account for that.
func startAllWorkflows(t *testing.T, c *sandbox.Cluster) {
	t.Helper()
	check(t, c.AddAccount(t.Context(), sandbox.Account{Namespace: sandbox.Namespace, Name: "all", ClusterRules: sandbox.Everything()}))
	token, err := c.Token(t.Context(), sandbox.Namespace, "all")
	check(t, err)
	_, err = c.StartReplica(t.Context(), sandbox.ReplicaOptions{Token: token, Args: []string{"--workflows=addon,health,remediation,update"}})
	check(t, err)
}

func theSameProcessFences(t *testing.T, c *sandbox.Cluster, m *sandbox.Machine) {
	cr := &fencing.FenceAgentsRemediation{ObjectMeta: metav1.ObjectMeta{Name: m.Name}}
	cr.Spec.Agent, cr.Spec.SharedParameters = "fence_builtin_redfish", m.Redfish.Params()
	check(t, m.Fail(t.Context()))
	_, err := c.Remediations(metav1.NamespaceDefault).Create(t.Context(), cr, metav1.CreateOptions{})
	check(t, err)
	sandbox.Eventually(t, func(context.Context) error {
		if went := m.Log().Transitions(); !slices.Equal(went, []bmc.Action{bmc.Off, bmc.On}) {
			return fmt.Errorf("the machine went %v", went)
		}
		return nil
	})
}
