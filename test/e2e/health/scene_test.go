package health

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	healthapi "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

const (
	fence = "FenceAgentsRemediation"
	kick  = "KickRemediation"
)

// scene is one scenario's share of a cluster. Its name is that of its
// namespace and its check, and the value of its nodes' label "scene".
type scene struct {
	*testing.T
	cluster   *sandbox.Cluster
	replica   *sandbox.Replica
	admission bool
	name      string
	machines  []*sandbox.Machine
}

func (s *scene) run(sc scenario) {
	s.Run(sc.name, func(t *testing.T) {
		own := *s
		own.T, own.name = t, strings.ToLower(sc.name)
		own.must(own.cluster.CreateNamespace(t.Context(), own.name))
		sc.play(&own)
	})
}

// as is the same scene, with another of its checks in view.
func (s *scene) as(check string) *scene {
	other := *s
	other.name = check
	return &other
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) apply(format string, args ...any) {
	s.Helper()
	s.must(s.cluster.Apply(s.Context(), fmt.Appendf(nil, format, args...)))
}

func (s *scene) add(options sandbox.MachineOptions) *sandbox.Machine {
	options.Name = fmt.Sprintf("%s-%d", s.name, len(s.machines))
	options.Rack, options.Labels = cmp.Or(options.Rack, options.Name), map[string]string{"scene": s.name}
	m, err := s.cluster.AddMachine(s.Context(), options)
	s.must(err)
	s.machines = append(s.machines, m)
	return m
}

func (s *scene) addMany(n int, options sandbox.MachineOptions) (machines []*sandbox.Machine) {
	for range n {
		machines = append(machines, s.add(options))
	}
	return machines
}

func (s *scene) fail(machines ...*sandbox.Machine) {
	for _, m := range machines {
		s.must(m.Fail(s.Context()))
	}
}

func groupOf(kind string) schema.GroupVersion {
	if strings.HasPrefix(kind, fence) {
		return fencing.GroupVersion
	}
	return schema.GroupVersion{Group: "example.com", Version: "v1"}
}

func plural(kind string) string { return strings.ToLower(kind) + "s" }

func (s *scene) client(kind string) dynamic.ResourceInterface {
	return s.cluster.Dynamic.Resource(groupOf(kind).WithResource(plural(kind))).Namespace(s.name)
}

func (s *scene) checks() dynamic.ResourceInterface {
	return s.cluster.Dynamic.Resource(healthapi.GroupVersion.WithResource("nodehealthchecks"))
}

// ref is the reference to a template in the scene's namespace.
func (s *scene) ref(kind, name string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %sTemplate, namespace: %s, name: %s}", groupOf(kind), kind, s.name, name)
}

// fenceTemplate makes a template for the machines so far, and returns the spec field that uses it.
func (s *scene) fenceTemplate() string {
	ports := map[string]string{}
	for _, m := range s.machines {
		ports[m.Name] = m.Redfish.Params()["--ipport"]
	}
	encoded, err := json.Marshal(ports)
	s.must(err)
	s.apply(`
apiVersion: v1
kind: Secret
metadata: {name: bmc, namespace: %[1]s}
stringData: {--username: %[2]q, --password: %[3]q}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: fence, namespace: %[1]s}
spec:
  template:
    spec:
      agent: fence_builtin_redfish
      retryinterval: 10m
      sharedSecretName: bmc
      sharedparameters: {--ip: 127.0.0.1, --ssl-insecure: ""}
      nodeparameters: {--ipport: %[4]s}
`, s.name, bmc.Username, bmc.Password, encoded)
	return "remediationTemplate: " + s.ref(fence, "fence")
}

// kickTemplate makes another vendor's template, and returns the spec field that uses it.
func (s *scene) kickTemplate(name, annotations string) string {
	s.apply(`{apiVersion: example.com/v1, kind: KickRemediationTemplate, metadata: {name: %s, namespace: %s, annotations: {%s}},
 spec: {template: {spec: {force: %s}}}}`, name, s.name, annotations, name)
	return "remediationTemplate: " + s.ref(kick, name)
}

// manifest is a check of the scene's nodes. The fields are YAML in flow style.
func (s *scene) manifest(check, duration string, fields ...string) []byte {
	return fmt.Appendf(nil, `
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata: {name: %s}
spec: {selector: {matchLabels: {scene: %s}}, unhealthyConditions: [{type: Ready, status: Unknown, duration: %s}], %s}
`, check, s.name, duration, strings.Join(fields, ", "))
}

func (s *scene) applyCheck(duration string, fields ...string) {
	s.Helper()
	s.must(s.cluster.Apply(s.Context(), s.manifest(s.name, duration, fields...)))
}

// watchNodes is applyCheck, and waits until the check has seen all machines healthy.
func (s *scene) watchNodes(duration string, fields ...string) {
	s.Helper()
	s.applyCheck(duration, fields...)
	s.awaitAllHealthy()
}

func (s *scene) patch(client dynamic.ResourceInterface, name, body string, subresource ...string) {
	s.Helper()
	_, err := client.Patch(s.Context(), name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresource...)
	s.must(err)
}

func (s *scene) annotateCheck(key, value string) {
	s.patch(s.checks(), s.name, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func (s *scene) patchNode(m *sandbox.Machine, body string) {
	s.patch(s.cluster.Dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "nodes"}), m.Name, body)
}

// eventually polls slowly, since many scenarios share one API server.
func (s *scene) eventually(check func(context.Context) error) {
	s.Helper()
	sandbox.Eventually(s.T, func(ctx context.Context) error {
		err := check(ctx)
		if err != nil {
			time.Sleep(200 * time.Millisecond)
		}
		return err
	})
}
