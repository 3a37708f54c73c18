package takeover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
	"node-orchestrator.dev/orchestrator/store"
)

const (
	namespace = "default"
	// noDeviceChecks leaves the BMCs' counts of readings to the tests.
	noDeviceChecks = "--device-check-interval=0"

	exitFailed, exitRefused, exitPending = 1, 2, 3
)

// stage is what the scenarios share.
type stage struct {
	*sandbox.Cluster
	binary, auditLog string
	leader, standby  *sandbox.Replica
	serial           atomic.Int64
}

type scene struct {
	*testing.T
	*stage
}

func (s *scene) play(sc scenario) bool {
	return s.Run(sc.name, func(t *testing.T) { sc.play(&scene{t, s.stage}) })
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) eventually(check func(context.Context) error) {
	s.Helper()
	sandbox.Eventually(s.T, check)
}

func (s *scene) apply(format string, args ...any) {
	s.Helper()
	s.must(s.Apply(s.Context(), fmt.Appendf(nil, format, args...)))
}

func has(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in: %s", part, text)
		}
	}
	return nil
}

// program runs one on the cluster, and returns all that it printed.
func (s *scene) program(path, input string, args ...string) (output string, code int) {
	s.Helper()
	command := exec.CommandContext(s.Context(), path, args...)
	command.Env, command.Stdin = append(command.Environ(), "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+s.Dir), strings.NewReader(input)
	printed, err := command.CombinedOutput()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		return string(printed), exit.ExitCode()
	}
	s.must(err)
	return string(printed), 0
}

// typed runs a command with that input, and demands its exit code and these words.
func (s *scene) typed(input, line string, want int, words ...string) string {
	s.Helper()
	output, code := s.program(s.binary, input, strings.Fields(line)...)
	if err := has(output, words...); code != want || err != nil {
		s.Fatalf("orchestrator %s: exit code %d, want %d and %q; it printed:\n%s", line, code, want, words, output)
	}
	return output
}

func (s *scene) cli(line string, want int, words ...string) string {
	s.Helper()
	return s.typed("", line, want, words...)
}

func (s *scene) kubectl(args ...string) string {
	s.Helper()
	output, code := s.program("kubectl", "", args...)
	if code != 0 {
		s.Fatalf("kubectl %s: %s", args, output)
	}
	return output
}

// shows waits until a field of an object holds these words.
func (s *scene) shows(resource, field string, words ...string) {
	s.Helper()
	s.eventually(func(ctx context.Context) error {
		var object map[string]json.RawMessage
		body, err := s.Core.RESTClient().Get().AbsPath(resource).SetHeader("Accept", "application/json").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(body, &object)
		}
		return errors.Join(err, has(string(object[field]), words...))
	})
}

func checkPath(name string) string {
	return "/apis/remediation.medik8s.io/v1alpha1/nodehealthchecks/" + name
}

func history(ctx context.Context, r *sandbox.Replica, node string) ([]store.Transition, error) {
	var page struct{ Items []store.Transition }
	body, err := r.Admin(ctx, "/api/v1/history?limit=1000&node="+node)
	if err == nil {
		err = json.Unmarshal(body, &page)
	}
	return page.Items, err
}

// recorded waits for an entry whose JSON holds these words, and returns all such. node may be empty.
func (s *scene) recorded(r *sandbox.Replica, node string, words ...string) (found []store.Transition) {
	s.Helper()
	s.eventually(func(ctx context.Context) error {
		entries, err := history(ctx, r, node)
		var all []string
		for _, entry := range entries {
			text, _ := json.Marshal(entry)
			if all = append(all, string(text)); has(string(text), words...) == nil {
				found = append(found, entry)
			}
		}
		if err == nil && found == nil {
			err = fmt.Errorf("no entry has %q:\n%s", words, strings.Join(all[max(0, len(all)-30):], "\n"))
		}
		return err
	})
	return found
}

// asked demands that the leader has recorded a request exactly once.
func (s *scene) asked(node, event, manager string, words ...string) {
	s.Helper()
	words = append(words, `"workflow":"operator"`, `"event":"`+event+`"`, `"manager":"`+manager+`"`)
	if found := s.recorded(s.leader, node, words...); len(found) != 1 {
		s.Fatalf("the request is recorded %d times: %+v", len(found), found)
	}
}

// host is a machine with one pod of its name.
type host struct {
	*sandbox.Machine
	s *scene
}

func (s *scene) host(options sandbox.MachineOptions) *host {
	s.Helper()
	options.Name = fmt.Sprint("node-", s.serial.Add(1))
	if options.Rack == "" {
		options.Rack = options.Name
	}
	m, err := s.AddMachine(s.Context(), options)
	s.must(err)
	_, err = m.AddPod(s.Context(), namespace, m.Name)
	s.must(err)
	return &host{m, s}
}

func (s *scene) failedHost() *host {
	s.Helper()
	h := s.host(sandbox.MachineOptions{})
	s.must(h.Fail(s.Context()))
	return h
}

// spec is that of a remediation or a template for these hosts, as JSON.
func spec(edit func(*fencing.FenceAgentsRemediationSpec), hosts ...*host) string {
	ports := map[string]string{}
	for _, h := range hosts {
		ports[h.Name] = h.Redfish.Params()["--ipport"]
	}
	spec := fencing.FenceAgentsRemediationSpec{
		Agent: "fence_builtin_redfish", SharedParameters: hosts[0].Redfish.Params(), NodeParameters: map[string]map[string]string{"--ipport": ports},
		RetryCount: 1, RetryInterval: "100ms",
	}
	if delete(spec.SharedParameters, "--ipport"); edit != nil {
		edit(&spec)
	}
	text, _ := json.Marshal(spec)
	return string(text)
}

// fence makes a remediation by hand.
func (h *host) fence(edit func(*fencing.FenceAgentsRemediationSpec)) {
	h.s.Helper()
	cr := &remediation.CR{ObjectMeta: metav1.ObjectMeta{Name: h.Name}}
	h.s.must(json.Unmarshal([]byte(spec(edit, h)), &cr.Spec))
	_, err := h.s.Remediations(namespace).Create(h.s.Context(), cr, metav1.CreateOptions{FieldManager: "a-runbook"})
	h.s.must(err)
}

// template makes one that bears the first host's name.
func (s *scene) template(hosts ...*host) {
	s.Helper()
	s.apply(`{"apiVersion": "fence-agents-remediation.medik8s.io/v1alpha1", "kind": "FenceAgentsRemediationTemplate",
		"metadata": {"name": %q}, "spec": {"template": {"spec": %s}}}`, hosts[0].Name, spec(nil, hosts...))
}

// check watches the first host's rack, and bears that host's name.
func (s *scene) check(rack string, hosts ...*host) {
	s.Helper()
	s.template(hosts...)
	s.apply(`
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {topology.kubernetes.io/zone: %[2]s}}
  minHealthy: 0
  unhealthyConditions: [{type: Ready, status: Unknown, duration: 0s}]
  remediationTemplate: {apiVersion: fence-agents-remediation.medik8s.io/v1alpha1, kind: FenceAgentsRemediationTemplate, namespace: default, name: %[1]s}
`, hosts[0].Name, rack)
}

func (h *host) remediations(ctx context.Context) ([]remediation.CR, error) {
	list, err := h.s.Remediations(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(cr remediation.CR) bool { return remediation.NodeOf(&cr) != h.Name }), nil
}

// awaitState waits for the remediation that bears the node's name.
func (h *host) awaitState(states ...fsm.State) {
	h.s.Helper()
	h.s.eventually(func(ctx context.Context) error {
		cr, err := h.s.Remediations(namespace).Get(ctx, h.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if record := remediation.RecordOf(cr); record == nil || !slices.Contains(states, record.State) {
			return fmt.Errorf("want state %v; the record is %+v", states, record)
		}
		return nil
	})
}

func (h *host) taints(ctx context.Context) (keys []string, err error) {
	node, err := h.s.Core.Nodes().Get(ctx, h.Name, metav1.GetOptions{})
	for _, taint := range node.Spec.Taints {
		if taint.Key != corev1.TaintNodeNotReady && taint.Key != corev1.TaintNodeUnreachable {
			keys = append(keys, taint.Key)
		}
	}
	return keys, err
}

// awaitClean waits until the node has no remediation and none of our taints.
func (h *host) awaitClean() {
	h.s.Helper()
	h.s.eventually(func(ctx context.Context) error {
		crs, listErr := h.remediations(ctx)
		taints, err := h.taints(ctx)
		if len(crs)+len(taints) > 0 {
			return fmt.Errorf("%d remediations and the taints %v are left", len(crs), taints)
		}
		return errors.Join(listErr, err)
	})
}

func (h *host) reach(pause *bmc.Pause) {
	h.s.Helper()
	h.s.eventually(func(context.Context) error {
		select {
		case <-pause.Reached():
			return nil
		default:
			return fmt.Errorf("the command has not arrived; the BMC saw %v", h.Log().Commands())
		}
	})
}

func (h *host) wantCommands(want ...bmc.Action) {
	h.s.Helper()
	if got := h.Log().Commands(); !slices.Equal(got, want) {
		h.s.Fatalf("the BMC was told %v, want %v", got, want)
	}
}

func (h *host) awaitCommands(want ...bmc.Action) {
	h.s.Helper()
	h.s.eventually(func(context.Context) error {
		if got := h.Log().Commands(); len(got) < len(want) {
			return fmt.Errorf("the BMC was told %v, want %v", got, want)
		}
		return nil
	})
	h.wantCommands(want...)
}

func (h *host) wantPod(present bool) {
	h.s.Helper()
	_, err := h.s.Core.Pods(namespace).Get(h.s.Context(), h.Name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		h.s.must(err)
	}
	if (err == nil) != present {
		h.s.Fatalf("pod present: %v, want %v", err == nil, present)
	}
}

func (h *host) drain() {
	h.s.Helper()
	h.s.kubectl("cordon", h.Name)
	h.s.must(h.s.Core.Pods(namespace).Delete(h.s.Context(), h.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

func (h *host) path() string { return "/api/v1/nodes/" + h.Name }
