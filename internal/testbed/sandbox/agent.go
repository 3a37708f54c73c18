package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"node-orchestrator.dev/orchestrator/internal/nodeagent"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/binaries"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/proc"
)

// A sandbox's agents notice an Offer soon, and do not wait long for a reboot that they may have asked for.
const (
	agentCheckInterval = 250 * time.Millisecond
	agentRebootGrace   = 2 * time.Second
)

// AgentOptions configure one `orchestrator agent`. All are optional.
type AgentOptions struct {
	// Args are appended, so they override the sandbox's own flags. "--api-socket=" makes room for a sentinel.
	Args []string
}

// Agent is a node agent that is kept as a DaemonSet would keep it: it dies when
// its machine goes down, and starts again after the boot and after Kill.
type Agent struct {
	LogPath string

	host  *Host
	start func() (kill func(), err error)

	// The host's lock guards these.
	kill    func()
	removed bool
	process *proc.Process
}

// StartAgent runs the built product as the host's agent, and returns at once.
func (h *Host) StartAgent(opts AgentOptions) (*Agent, error) {
	binary, err := binaries.Product(raceDetector())
	if err != nil {
		return nil, err
	}
	c, kubeconfig := h.machine.cluster, filepath.Join(h.dir, "kubeconfig")
	token, err := c.agentToken(h.ctx, h.machine.Name)
	if err != nil {
		return nil, err
	}
	args, err := chartArgs(agentName, h.machine.Name)
	if err := errors.Join(err, writeKubeconfig(kubeconfig, c.addr, token)); err != nil {
		return nil, err
	}
	args = slices.Concat(without(args, opts.Args), []string{
		"--kubeconfig=" + kubeconfig, "--api-socket=" + h.Socket(), "--boot-id-file=" + h.bootIDFile(),
		"--check-interval=" + agentCheckInterval.String(), "--reboot-grace=" + agentRebootGrace.String(),
	}, opts.Args)
	a := h.newAgent()
	a.start = func() (func(), error) {
		p, err := proc.Start(exec.Command(binary, args...), a.LogPath)
		if err != nil {
			return nil, err
		}
		a.process = p
		return p.Kill, nil
	}
	return a, h.keep(a)
}

// RunAgentInProcess runs the product's agent in a goroutine, for fleets too large for a process each.
func (h *Host) RunAgentInProcess() *Agent {
	fleet := h.machine.fleet
	return h.runInProcess(func(ctx context.Context, log *slog.Logger) error {
		fleet.mu.Lock()
		size := len(fleet.machines)
		fleet.mu.Unlock()
		agent, err := nodeagent.New(nodeagent.Config{
			NodeName: h.machine.Name, Nodes: h.machine.cluster.Core.Nodes(), Platform: nodeagent.Bottlerocket(h.Socket()),
			// A large fleet's checks would take the processor from what is being measured.
			CheckInterval: max(agentCheckInterval, time.Duration(size)*20*time.Millisecond),
			StepTimeout:   time.Hour, RebootGrace: agentRebootGrace, BootIDFile: h.bootIDFile(), Log: log,
		})
		if err == nil {
			agent.Run(ctx)
		}
		return err
	})
}

func (h *Host) runInProcess(run func(context.Context, *slog.Logger) error) *Agent {
	a := h.newAgent()
	a.start = func() (func(), error) {
		ctx, cancel := context.WithCancel(h.ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			log := slog.New(slog.NewJSONHandler(appender(a.LogPath), nil))
			if err := run(ctx, log); err != nil {
				log.Error("the agent ended", "error", err)
			}
		}()
		return func() {
			cancel()
			<-done
		}, nil
	}
	_ = h.keep(a) // A goroutine always starts.
	return a
}

func (h *Host) newAgent() *Agent { return &Agent{host: h, LogPath: filepath.Join(h.dir, "agent.log")} }

func (h *Host) keep(a *Agent) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.agents = append(h.agents, a)
	if h.up {
		a.kill, err = a.start()
	}
	return err
}

func (a *Agent) halt() {
	if a.kill != nil {
		a.kill()
		a.kill = nil
	}
}

func (a *Agent) revive() {
	if a.removed || !a.host.up {
		return
	}
	var err error
	if a.kill, err = a.start(); err != nil {
		_, _ = fmt.Fprintln(appender(a.LogPath), "the agent did not start:", err)
	}
}

// Kill is kill -9. The agent starts again at once, or after the boot if its machine is down.
func (a *Agent) Kill() {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	a.halt()
	a.revive()
}

// Stop kills the agent for good.
func (a *Agent) Stop() {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	a.halt()
	a.removed = true
	a.host.agents = slices.DeleteFunc(a.host.agents, func(other *Agent) bool { return other == a })
}

// Process returns the latest process. It is nil for an agent that runs in this one.
func (a *Agent) Process() *proc.Process {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	return a.process
}

// Log returns the output of all of the host's agents so far.
func (a *Agent) Log() string {
	data, _ := os.ReadFile(a.LogPath) // absent before the first line
	return string(data)
}

// appender appends to a file without keeping it open.
type appender string

func (path appender) Write(p []byte) (int, error) {
	file, err := os.OpenFile(string(path), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	return file.Write(p)
}
