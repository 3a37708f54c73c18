package devicecheck

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"node-orchestrator.dev/orchestrator/actions/fence"
	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	health "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
)

const (
	password = "right-password"
	// The world has two agents beside the built-in drivers.
	scriptAgent, blindAgent = "fence_script", "fence_blind"
)

// machine is a node and its device.
type machine struct {
	port, password, uuid string
	off, silent          bool
	takes                time.Duration
	result               *fence.Result
	reads                []time.Time
	sessions             int
}

// world is a cluster with one template, ns/t, and its devices.
type world struct {
	t       *testing.T
	checker *Checker
	events  *record.FakeRecorder
	runner  *fence.Runner
	stop    func()

	mu       sync.Mutex
	template *Template
	checks   []*health.NodeHealthCheck
	nodes    map[string]*corev1.Node
	machines map[string]*machine
	fences   map[string]bool
	secrets  map[string]*corev1.Secret
	seen     func(map[string]string, bool)
	notes    []byte
	statuses []status

	version, secretReads, saves, refusals int
	prune, noWatch, noSave                bool
}

// simulate runs a test in fake time, on nodes n0, n1 and so on. The checker has not started.
func simulate(t *testing.T, size int, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, events: record.NewFakeRecorder(1000), runner: fence.NewRunner(fence.Options{}), stop: func() {},
			nodes: map[string]*corev1.Node{}, machines: map[string]*machine{}, fences: map[string]bool{}, secrets: map[string]*corev1.Secret{},
			template: &Template{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "t", UID: "uid", Generation: 1}},
		}
		w.checker = &Checker{Caches: w, API: w, Devices: w, Events: w.events, Log: slog.New(slog.DiscardHandler), Interval: time.Hour}
		ports := map[string]string{}
		for i := range size {
			name := fmt.Sprint("n", i)
			ports[name] = w.addMachine(name).port
		}
		w.template.Spec.Template.Spec = fencing.FenceAgentsRemediationSpec{
			Agent: "fence_builtin_ipmi", SharedSecretName: new("shared"),
			SharedParameters: map[string]string{"--ip": "127.0.0.1", "--username": "admin"}, NodeParameters: map[string]map[string]string{"--ipport": ports},
		}
		w.setSecret("shared", password)
		defer func() { w.stop() }()
		test(w)
	})
}

func (w *world) addMachine(name string) *machine {
	i := len(w.machines) + 1
	m := &machine{port: strconv.Itoa(10000 + i), password: password, uuid: fmt.Sprintf("%08x-0a0b-0c0d-0e0f-101112131415", i), takes: time.Second}
	w.machines[name] = m
	w.nodes[name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		NodeInfo: corev1.NodeSystemInfo{SystemUUID: m.uuid}, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	return m
}

// start begins a term, ending the last, and lets it run for d.
func (w *world) start(d time.Duration) {
	w.stop()
	ctx, cancel := context.WithCancel(w.t.Context())
	done := make(chan struct{})
	go func() { w.checker.Lead(ctx); close(done) }()
	w.stop = func() { cancel(); <-done }
	pass(d)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) with(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func read[T any](w *world, f func() T) (value T) {
	w.with(func() { value = f() })
	return value
}

func (w *world) change(f func()) {
	w.with(f)
	w.checker.Changed()
}

func (w *world) edit(f func(*Template, *fencing.FenceAgentsRemediationSpec)) {
	w.change(func() {
		w.template = w.template.DeepCopy()
		w.template.Generation++
		f(w.template, &w.template.Spec.Template.Spec)
	})
}

func (w *world) recheck(value string) {
	w.change(func() {
		w.template = w.template.DeepCopy()
		w.template.Annotations = map[string]string{RecheckAnnotation: value}
	})
}

// setSecret deletes the Secret if the password is "".
func (w *world) setSecret(name, password string) {
	var version string
	w.with(func() {
		if delete(w.secrets, name); password != "" {
			w.version++
			version = strconv.Itoa(w.version)
			w.secrets[name] = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}, Data: map[string][]byte{"--password": []byte(password)}}
		}
	})
	if seen := read(w, func() func(map[string]string, bool) { return w.seen }); seen != nil {
		seen(map[string]string{name: version}, false)
	}
}

func (w *world) fail(name string) {
	w.with(func() {
		w.nodes[name] = w.nodes[name].DeepCopy()
		w.nodes[name].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.Now()}}
		w.machines[name].silent = true
	})
}

func (w *world) fence(name string, going bool) {
	w.with(func() {
		if w.fences[name] = true; !going {
			delete(w.fences, name)
		}
	})
	w.checker.FenceChanged(name)
}

func (w *world) Templates() []*Template { return []*Template{w.Template("ns/t")} }
func (w *world) Template(key string) *Template {
	if key != "ns/t" {
		return nil
	}
	return read(w, func() *Template { return w.template })
}
func (w *world) HealthChecks() []*health.NodeHealthCheck {
	return read(w, func() []*health.NodeHealthCheck { return w.checks })
}
func (w *world) Nodes() []*corev1.Node {
	return read(w, func() []*corev1.Node { return slices.Collect(maps.Values(w.nodes)) })
}
func (w *world) Node(name string) *corev1.Node {
	return read(w, func() *corev1.Node { return w.nodes[name] })
}
func (w *world) Fences() map[string]bool {
	return read(w, func() map[string]bool { return maps.Clone(w.fences) })
}

func (w *world) GetSecret(_ context.Context, _, name string) (*corev1.Secret, error) {
	return read(w, func() *corev1.Secret { w.secretReads++; return w.secrets[name] }), nil
}

func (w *world) GetNodeLease(_ context.Context, name string) (*coordinationv1.Lease, error) {
	renewed := time.Now().Truncate(10 * time.Second)
	if read(w, func() bool { return w.machines[name].silent }) {
		renewed = time.Unix(0, 0)
	}
	return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: renewed}}}, nil
}

func (w *world) WatchSecrets(ctx context.Context, _ string, seen func(map[string]string, bool)) error {
	if w.noWatch {
		return errors.New("forbidden")
	}
	versions := map[string]string{}
	w.with(func() {
		w.seen = seen
		for name, secret := range w.secrets {
			versions[name] = secret.ResourceVersion
		}
	})
	seen(versions, true)
	<-ctx.Done()
	return nil
}

func (w *world) PutStatus(_ context.Context, _ *Template, s status) (*Template, error) {
	w.change(func() {
		if w.statuses = append(w.statuses, s); !w.prune {
			w.template = w.template.DeepCopy()
			w.template.Status = s
		}
	})
	return w.Template("ns/t"), nil
}

func (w *world) LoadNotes(context.Context) ([]byte, error) {
	return read(w, func() []byte { return w.notes }), nil
}

func (w *world) SaveNotes(_ context.Context, data []byte) error {
	return read(w, func() error {
		if w.noSave {
			return errors.New("forbidden")
		}
		w.notes = data
		w.saves++
		return nil
	})
}

// Resolve uses the real rules, and passes the password on to Run in Pinned.
func (w *world) Resolve(ctx context.Context, source fence.Source) (fence.Device, error) {
	agent := source.Agent
	if agent == scriptAgent || agent == blindAgent {
		source.Agent = "fence_builtin_ipmi"
	}
	device, err := w.runner.Resolve(ctx, source)
	if err == nil {
		device.Agent, device.CanStatus = agent, agent != blindAgent
		if device.Pinned["password"] = string(source.NodeSecret["--password"]); source.NodeSecret == nil {
			device.Pinned["password"] = string(source.SharedSecret["--password"])
		}
	}
	return device, err
}

func (w *world) Run(ctx context.Context, command fence.Command) fence.Result {
	if command.Action != fence.Status || !command.Device.CanStatus {
		w.t.Errorf("%s was sent %s", command.Device.Agent, command.Action)
	}
	if err := command.Guard(ctx); err != nil {
		return fence.Result{Outcome: fence.NotRun, Err: err}
	}
	var m *machine
	var now machine
	w.with(func() {
		for _, m = range w.machines {
			if m.port == command.Device.Pinned["ipport"] {
				break
			}
		}
		m.reads = append(m.reads, time.Now())
		m.sessions++
		if now = *m; m.password != command.Device.Pinned["password"] {
			w.refusals++
		}
	})
	defer w.with(func() { m.sessions-- })
	result := fence.Result{Outcome: fence.OK, Power: fence.PowerOn, Output: "Status: ON"}
	switch {
	case !sleep(ctx, min(now.takes, command.Timeout)):
		return fence.Result{Outcome: fence.Unknown}
	case now.takes > command.Timeout:
		return fence.Result{Outcome: fence.Unknown, TimedOut: true, Output: "killed at " + command.Timeout.String()}
	case now.result != nil:
		return *now.result
	case now.password != command.Device.Pinned["password"]:
		return fence.Result{Outcome: fence.Failed, LoginFailed: true}
	case now.off:
		result.Power, result.Output = fence.PowerOff, "Status: OFF"
	}
	if command.Background {
		result.SystemUUID = now.uuid
	}
	return result
}
