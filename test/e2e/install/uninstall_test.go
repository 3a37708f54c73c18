package install_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// checkUninstall kills a replica that has left one machine off and is draining two others.
func checkUninstall(t *testing.T, s shell, binary string, replica *sandbox.Replica) {
	ctx := t.Context()
	off, err := s.AddMachine(ctx, sandbox.MachineOptions{Name: "off"})
	must(t, err)
	remediate(t, s.Cluster, off, "off")
	s.run(t, "kubectl", "taint", "node", "off", "theirs:NoSchedule")
	var agents []*sandbox.Agent
	for _, name := range []string{"ours", "theirs"} {
		m, err := s.AddMachine(ctx, sandbox.MachineOptions{Name: name, Labels: map[string]string{"pool": "a"}})
		must(t, err)
		host, err := m.AddHost(sandbox.HostOptions{Version: "1.20.0"})
		must(t, err)
		_, err = m.AddPod(ctx, metav1.NamespaceDefault, name)
		must(t, err)
		host.Offer("1.21.0")
		agents = append(agents, host.RunAgentInProcess())
	}
	s.run(t, "kubectl", "cordon", "theirs")
	must(t, s.Apply(ctx, []byte(`{"apiVersion": "node-orchestrator.dev/v1alpha1", "kind": "NodeUpdatePolicy", "metadata": {"name": "a"}, "spec": {
		"selector": {"matchLabels": {"pool": "a"}}, "maxUnavailable": 2, "excludeFromLoadBalancers": "1ms", "drain": {"keepUnmanaged": true}}}`)))
	sandbox.Eventually(t, func(context.Context) error {
		if states, _ := s.try("kubectl", "get", "nodeupdatepolicy", "a", "-o=jsonpath={.status.nodes[*].state}"); states != "Draining Draining" {
			return errors.New("the nodes are " + states)
		}
		return nil
	})

	if out, err := s.try(binary, "uninstall", "--yes"); err == nil || !strings.Contains(out, "still running") {
		t.Fatalf("beside a running replica: %v\n%s", err, out)
	}
	must(t, replica.Stop())
	for _, agent := range agents {
		agent.Stop()
	}
	everything := func() string {
		return s.run(t, "kubectl", "get", "--all-namespaces", "-o=json", "nodes,fenceagentsremediations,nodeupdatepolicies,configmaps,leases")
	}
	traces := []string{"far-finalizer", "node-orchestrator.dev/rollout", `"remediation.medik8s.io/fence-agents-remediation"`, "out-of-service",
		"exclude-from-external-load-balancers", "node-orchestrator.dev/updating", "perform-update", "node-orchestrator-ledger", "os-version-ordered"}

	listed := s.run(t, binary, "uninstall", "--dry-run")
	if _, err := s.try(binary, "uninstall"); err == nil {
		t.Error("it went on without a confirmation")
	}
	for _, want := range []string{"Node ours: retract the update, uncordon", "Warning: machine off was left off", "Lease node-orchestrator/node-orchestrator: delete"} {
		if !strings.Contains(listed, want) {
			t.Errorf("the list lacks %q:\n%s", want, listed)
		}
	}
	before := everything()
	s.run(t, binary, "uninstall", "--yes")
	after := everything()
	for _, trace := range traces {
		if was, is := strings.Contains(before, trace), strings.Contains(after, trace); !was || is {
			t.Errorf("%s was there: %v, and still is: %v", trace, was, is)
		}
	}
	if again := s.run(t, binary, "uninstall"); !strings.Contains(again, "Nothing of ours is left") {
		t.Errorf("a second run says:\n%s", again)
	}
	want := "off==theirs ours== theirs=true= worker== "
	if got := s.run(t, "kubectl", "get", "nodes", "-o=jsonpath={range .items[*]}{.metadata.name}={.spec.unschedulable}={.spec.taints[*].key} {end}"); got != want {
		t.Errorf("cordons and taints are %q, want %q", got, want)
	}
	s.run(t, "kubectl", "get", "nodeupdatepolicy/a", "fenceagentsremediation/off", "pod/ours")
}
