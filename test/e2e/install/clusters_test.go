package install_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/binaries"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/proc"
)

// This file installs the chart on clusters that are not ordinary.

const (
	limitCriticalPods = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ResourceQuota
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
    - resource: pods
      matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}]
`
	// A cluster that assigns IDs refuses the pods that choose their own.
	refuseOwnIDs = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: assigned-ids}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  validations:
  - expression: >-
      !has(object.spec.securityContext.runAsUser) && !has(object.spec.securityContext.fsGroup) &&
      object.spec.containers.all(c, !c.?securityContext.?runAsUser.hasValue())
    message: the cluster assigns IDs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: assigned-ids}
spec: {policyName: assigned-ids, validationActions: [Deny]}
`
	// anothersCRD has the name of one of ours, and another owner and schema.
	anothersCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodehealthchecks.remediation.medik8s.io}
spec:
  group: remediation.medik8s.io
  names: {kind: NodeHealthCheck, plural: nodehealthchecks}
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`
)

func (s shell) helm(t *testing.T, verb string, args ...string) {
	t.Helper()
	helm, err := binaries.Tool("helm")
	must(t, err)
	s.run(t, helm, append([]string{verb, "node-orchestrator", "--namespace=" + sandbox.Namespace}, args...)...)
}

func (s shell) file(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(s.home, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// crds describes the CRDs in a way that any change to them would show in.
func (s shell) crds(t *testing.T, names ...string) string {
	t.Helper()
	const columns = "-o=custom-columns=:.metadata.name,:.metadata.uid,:.metadata.generation"
	return s.run(t, "kubectl", append([]string{"get", "crd", columns}, names...)...)
}

func TestR16UnusualCluster(t *testing.T) {
	t.Parallel()
	s := shell{home: t.TempDir()}
	s.Cluster = sandbox.ForTest(t, sandbox.Options{
		Controllers: true, Bare: true,
		APIServerArgs: []string{"--admission-control-config-file=" + s.file(t, "admission.yaml", limitCriticalPods)},
	})
	var machines []*sandbox.Machine
	for _, name := range []string{"one", "two"} {
		m, err := s.AddMachine(t.Context(), sandbox.MachineOptions{Name: name})
		must(t, err)
		machines = append(machines, m)
	}
	s.run(t, "kubectl", "create", "-f", s.file(t, "cluster.yaml", refuseOwnIDs+"---"+anothersCRD))
	for overrides, refusal := range map[string]string{
		`{"securityContext": {"runAsUser": 65532}}`:        "the cluster assigns IDs",
		`{"priorityClassName": "system-cluster-critical"}`: "insufficient quota",
	} {
		expect(t, "a pod with "+overrides, refusal, func(context.Context) error {
			out, err := s.try("kubectl", "run", "p", "--image=none", "--dry-run=server", `--overrides={"spec": `+overrides+"}")
			return fmt.Errorf("%w: %s", err, out)
		})
	}

	const checks = "nodehealthchecks.remediation.medik8s.io"
	before := s.crds(t, checks)
	s.helm(t, "install", deploy)
	s.awaitPods(t, "controller", 2, "--metrics-addr=:8080")
	if after := s.crds(t, checks); after != before {
		t.Errorf("another's CRD went from %s to %s", before, after)
	}
	t.Run("the Lease has priority", func(t *testing.T) { checkFlowSchema(t, s) })

	// The host's network, a private authority and a proxy.
	hidden, err := proc.FreeAddr()
	must(t, err)
	hidden = strings.Replace(hidden, "127.0.0.1", "127.0.0.2", 1) // Nothing listens there, so only the proxy leads to the device.
	proxy := httptest.NewServer(tunnel{hidden, strings.TrimPrefix(machines[1].Redfish.URL(), "https://")})
	defer proxy.Close()
	s.run(t, "kubectl", "create", "configmap", "bmc-ca", "-n", sandbox.Namespace,
		"--from-literal=bundle.pem="+string(machines[0].Redfish.CertificatePEM()))
	address, err := proc.FreeAddr()
	must(t, err)
	_, port, _ := net.SplitHostPort(address)
	before = s.crds(t)
	s.helm(t, "upgrade", deploy, "--set=controller.hostNetwork=true,controller.ports.metrics="+port,
		"--set=controller.authorities.configMap=bmc-ca,controller.authorities.key=bundle.pem,controller.proxy.url="+proxy.URL,
		"--set=controller.proxy.except={127.0.0.1}")
	s.awaitPods(t, "controller", 2, "--metrics-addr=:"+port)
	if after := s.crds(t); after != before {
		t.Errorf("an upgrade took the CRDs from %s to %s", before, after)
	}
	network := s.run(t, "kubectl", "get", "pods", "-n", sandbox.Namespace,
		"-o=jsonpath={.items[0].spec['hostNetwork','dnsPolicy']} {.items[0].spec.containers[0].ports[0].hostPort}")
	if network != "true ClusterFirstWithHostNet "+port {
		t.Errorf("the pod's network is %q", network)
	}
	checkDevicesAreReached(t, s, machines[0], machines[1], hidden)
}

func checkFlowSchema(t *testing.T, s shell) {
	transport, err := s.ControllerTransport(t.Context())
	must(t, err)
	level := s.run(t, "kubectl", "get", "prioritylevelconfiguration", "leader-election", "-o=jsonpath={.metadata.uid}")
	for namespace, want := range map[string]bool{sandbox.Namespace: true, "kube-node-lease": false} {
		sandbox.Eventually(t, func(ctx context.Context) error {
			url := s.Config.Host + "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases/node-orchestrator"
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
			must(t, err)
			response, err := transport.RoundTrip(request)
			must(t, err)
			must(t, response.Body.Close())
			if got := response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID); (got == level) != want {
				return fmt.Errorf("a Lease in %s is served at the level %s, and leader-election is %s", namespace, got, level)
			}
			return nil
		})
	}
}

// checkDevicesAreReached runs the binary with the pod's environment and ConfigMap, as a kubelet would.
func checkDevicesAreReached(t *testing.T, s shell, verified, proxied *sandbox.Machine, hidden string) {
	pods, err := s.Core.Pods(sandbox.Namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	spec, root := pods.Items[0].Spec, t.TempDir()
	for _, volume := range spec.Volumes {
		for _, mount := range spec.Containers[0].VolumeMounts {
			if volume.ConfigMap == nil || mount.Name != volume.Name {
				continue
			}
			source, err := s.Core.ConfigMaps(sandbox.Namespace).Get(t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
			must(t, err)
			must(t, os.MkdirAll(root+mount.MountPath, 0o700))
			for _, item := range volume.ConfigMap.Items {
				must(t, os.WriteFile(filepath.Join(root, mount.MountPath, item.Path), []byte(source.Data[item.Key]), 0o600))
			}
		}
	}
	var env []string
	for _, variable := range spec.Containers[0].Env {
		value := strings.ReplaceAll(variable.Value, "$(KUBERNETES_SERVICE_HOST)", "127.0.0.1")
		if strings.HasPrefix(value, "/") {
			value = root + value
		}
		env = append(env, variable.Name+"="+value)
	}
	_, err = s.StartReplica(t.Context(), sandbox.ReplicaOptions{Env: env, Args: []string{"--workflows=remediation"}})
	must(t, err)

	trusting, behindProxy := verified.Redfish.Params(), proxied.Redfish.Params()
	delete(trusting, "--ssl-insecure")
	behindProxy["--ip"], behindProxy["--ipport"], _ = net.SplitHostPort(hidden)
	for i, c := range []struct {
		agent, node string
		parameters  map[string]string
	}{
		{"fence_builtin_redfish", verified.Name, trusting}, {"fence_redfish", verified.Name, trusting},
		// Go sends nothing for loopback through a proxy, so the built-in driver cannot be tried.
		{"fence_redfish", proxied.Name, behindProxy},
	} {
		template := &fencing.FenceAgentsRemediationTemplate{}
		template.Namespace, template.Name = sandbox.Namespace, fmt.Sprint("t", i)
		template.SetGroupVersionKind(fencing.GroupVersion.WithKind("FenceAgentsRemediationTemplate"))
		template.Spec.Template.Spec = fencing.FenceAgentsRemediationSpec{Agent: c.agent, NodeParameters: map[string]map[string]string{}}
		for option, value := range c.parameters {
			template.Spec.Template.Spec.NodeParameters[option] = map[string]string{c.node: value}
		}
		text, err := json.Marshal(template)
		must(t, err)
		must(t, s.Apply(t.Context(), text))
	}
	sandbox.Eventually(t, func(context.Context) error {
		out := s.run(t, "kubectl", "get", "fartemplate", "-n", sandbox.Namespace,
			`-o=jsonpath={..conditions[?(@.type=="DevicesHealthy")].reason}`)
		if strings.Count(out, "NoFindings") != 3 {
			return fmt.Errorf("the devices are %s", out)
		}
		return nil
	})
}

// tunnel is an HTTP proxy that knows one address.
type tunnel struct{ name, address string }

func (p tunnel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect || r.Host != p.name {
		http.Error(w, "this must not go through the proxy", http.StatusForbidden)
		return
	}
	device, err := net.Dial("tcp", p.address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer device.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(client, device) }()
	_, _ = io.Copy(device, client)
}
