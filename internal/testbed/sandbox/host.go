package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"node-orchestrator.dev/orchestrator/internal/testbed/hostapi"
)

// BootFault is a way in which a boot goes wrong.
type BootFault int

const (
	// NeverReturns keeps the machine down, with its power on and its old boot ID, until a power cycle.
	NeverReturns BootFault = iota + 1
	// OldVersion boots the old partition, as Bottlerocket does when the new one fails.
	OldVersion
)

// HostOptions describe a host.
type HostOptions struct {
	Version string // 1.20.3 by default
}

// Host is a simulated Bottlerocket on a Machine. A reboot takes the machine down
// for its BootTime with no power command. It and a power cycle boot the activated partition.
type Host struct {
	*hostapi.Host

	machine *Machine
	dir     string
	ctx     context.Context // ends with the cluster

	mu     sync.Mutex
	up     bool
	boots  int // lets a boot that was overtaken know it
	fault  BootFault
	agents []*Agent
}

// AddHost gives a running machine a host API, and shows its version in the Node's osImage.
func (m *Machine) AddHost(opts HostOptions) (*Host, error) {
	dir, err := os.MkdirTemp(m.cluster.Dir, "host-")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(m.cluster.ctx)
	m.cluster.onClose(cancel)
	h := &Host{machine: m, dir: dir, ctx: ctx, up: true}
	if h.Host, err = hostapi.Serve(filepath.Join(dir, "api.sock"), cmp.Or(opts.Version, "1.20.3"), h.reboot); err != nil {
		return nil, err
	}
	m.cluster.onClose(func() {
		cancel()
		h.powerChanged(false)
		h.Close()
	})
	if err := h.show(m.BootID()); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.host = h
	return h, nil
}

// FailNextBoot spoils the next boot, whether a reboot or a power cycle begins it.
func (h *Host) FailNextBoot(fault BootFault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault = fault
}

func (h *Host) bootIDFile() string { return filepath.Join(h.dir, "boot_id") }

// show gives the kernel its boot ID, and the Node its osImage.
func (h *Host) show(bootID string) error {
	if err := os.WriteFile(h.bootIDFile(), []byte(bootID+"\n"), 0o600); err != nil {
		return err
	}
	image := fmt.Sprintf("Bottlerocket OS %s (%s)", h.Version(), hostapi.Variant)
	_, err := h.machine.cluster.Core.Nodes().PatchStatus(h.ctx, h.machine.Name, fmt.Appendf(nil, `{"status":{"nodeInfo":{"osImage":%q}}}`, image))
	return err
}

// reboot does not wait, because the agent that it kills is waiting for the request's end.
func (h *Host) reboot() {
	go func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.up {
			h.goDown()
			h.beginBoot(string(uuid.NewUUID()))
		}
	}()
}

func (h *Host) powerChanged(on bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.goDown()
	if on {
		h.beginBoot(h.machine.BootID())
	}
}

func (h *Host) goDown() {
	h.up = false
	h.boots++
	h.machine.shutDown()
	for _, a := range h.agents {
		a.halt()
	}
	h.Stop()
}

func (h *Host) beginBoot(bootID string) {
	boot, fault := h.boots, h.fault
	if h.fault = 0; fault == NeverReturns {
		return
	}
	time.AfterFunc(h.machine.opts.BootTime, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.boots != boot || h.ctx.Err() != nil {
			return
		}
		h.Boot(fault == OldVersion)
		// The image comes first, so that nobody sees the new boot with the old version.
		_ = h.show(bootID) // It fails if the Node has been deleted.
		h.up = true
		h.machine.comeUp(bootID)
		for _, a := range h.agents {
			a.revive()
		}
	})
}
