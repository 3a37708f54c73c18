package sandbox

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
)

// RackLabel is the node label that names a machine's rack.
const RackLabel = corev1.LabelTopologyZone

// MachineOptions describe a machine. Only Name is required.
type MachineOptions struct {
	Name         string
	Rack         string
	ControlPlane bool // otherwise it has the worker role
	Labels       map[string]string
	// Heartbeat is the time between renewals of the node's Lease, 1 s by
	// default. As with a kubelet, the Lease lasts four times as long.
	Heartbeat time.Duration
	// BootTime is the time from power-on to the first heartbeat.
	BootTime time.Duration
}

// Machine is a computer with a Redfish controller and a simulated kubelet,
// which runs only while the machine is on, booted and not hung.
type Machine struct {
	*bmc.Machine
	Redfish *bmc.Redfish

	cluster *Cluster
	fleet   *fleet
	opts    MachineOptions
	woken   chan struct{}

	// mu is held across each of the kubelet's requests, so that
	// none of them lands after Hang or a power-off has returned.
	mu       sync.Mutex
	powered  bool
	hung     bool
	bootID   string
	bootedAt time.Time
	host     *Host // if set, it says when a boot is over
}

// AddMachine registers a Ready Node with a fresh Lease, and starts its kubelet and controller.
func (c *Cluster) AddMachine(ctx context.Context, opts MachineOptions) (*Machine, error) {
	fleet, err := c.fleet()
	if err != nil {
		return nil, err
	}
	opts.Heartbeat = cmp.Or(opts.Heartbeat, time.Second)
	m := &Machine{
		Machine: bmc.NewMachine(opts.Name), cluster: c, fleet: fleet, opts: opts,
		woken: make(chan struct{}, 1), powered: true, bootID: string(uuid.NewUUID()),
	}
	if err := m.register(ctx); err != nil {
		return nil, err
	}
	m.OnChange(m.powerChanged)
	m.Redfish = bmc.NewRedfish(m.Machine)
	fleet.add(m)

	life, cancel := context.WithCancel(c.ctx)
	c.onClose(func() {
		cancel()
		m.Redfish.Close()
	})
	go m.runKubelet(life)
	return m, nil
}

// Hang silences the kubelet while the power stays on. A power cycle or Recover ends it.
func (m *Machine) Hang() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hung = true
}

// Recover ends a hang with no reboot.
func (m *Machine) Recover() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hung = false
	m.wake()
}

// BootID returns the ID of the latest boot, which the Node shows once that boot is over.
func (m *Machine) BootID() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bootID
}

// Fail hangs the machine, ages its Lease by an hour and sets Ready to Unknown.
// It stands in for the grace period and the controller manager.
func (m *Machine) Fail(ctx context.Context) error {
	m.Hang()
	if err := m.renewLease(ctx, time.Now().Add(-time.Hour)); err != nil {
		return err
	}
	return m.patchStatus(ctx, corev1.NodeCondition{Status: corev1.ConditionUnknown, Reason: "NodeStatusUnknown"}, m.BootID())
}

// AddPod creates a pod that is bound to the machine.
func (m *Machine) AddPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return m.cluster.Core.Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{NodeName: m.Name, Containers: []corev1.Container{{Name: "app", Image: "simulated"}}},
	}, metav1.CreateOptions{})
}

func (m *Machine) labels() map[string]string {
	role := "worker"
	if m.opts.ControlPlane {
		role = "control-plane"
	}
	labels := map[string]string{corev1.LabelHostname: m.Name, corev1.LabelOSStable: "linux", "node-role.kubernetes.io/" + role: ""}
	if m.opts.Rack != "" {
		labels[RackLabel] = m.opts.Rack
	}
	maps.Copy(labels, m.opts.Labels)
	return labels
}

func (m *Machine) powerChanged(on bool) {
	m.mu.Lock()
	host := m.host
	m.powered = on
	if on {
		m.hung, m.bootID, m.bootedAt = false, string(uuid.NewUUID()), never()
		if host == nil {
			m.bootedAt = time.Now().Add(m.opts.BootTime)
			time.AfterFunc(m.opts.BootTime, m.wake)
		}
	}
	m.mu.Unlock()
	if host != nil {
		host.powerChanged(on)
	}
}

// shutDown silences the kubelet until comeUp, with the power on.
func (m *Machine) shutDown() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hung, m.bootedAt = false, never()
}

// comeUp ends a host's boot.
func (m *Machine) comeUp(bootID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bootID, m.bootedAt = bootID, time.Now()
	m.wake()
}

func never() time.Time { return time.Now().AddDate(1, 0, 0) }

func (m *Machine) wake() {
	select {
	case m.woken <- struct{}{}:
	default:
	}
}
