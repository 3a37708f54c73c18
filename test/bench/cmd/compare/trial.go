package main

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/proc"
	"node-orchestrator.dev/orchestrator/test/bench/internal/fixture"
)

// trial is one contender's turn at one stage.
type trial struct {
	*config
	name, contender string
	measured        results
	// abort ends the trial's context, when something goes wrong in the background.
	abort context.CancelCauseFunc

	world   world
	dir     string // the agents, their records and the contender's files
	cluster *sandbox.Cluster
	// protobuf is the administrator's configuration, for built-in kinds.
	protobuf *rest.Config
	core     coreclient.CoreV1Interface
	crs      *sandbox.RemediationClient
	outcomes *outcomes
	// taken counts the nodes that have been fenced, and recorded names those that the recording agent was for.
	taken    int
	recorded map[string]bool

	replica *sandbox.Replica // of the product
	process *proc.Process
	logPath string
	// release stops taking the process's end for a failure.
	release context.CancelFunc
}

func (t *trial) open(ctx context.Context, w world) (err error) {
	began := time.Now()
	t.world, t.recorded = w, map[string]bool{}
	if t.dir, err = os.MkdirTemp("", "compare-"); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(t.agentDir(), 0o700), os.Mkdir(t.recordDir(), 0o700),
		os.Symlink(t.programs.agent, filepath.Join(t.agentDir(), recordingAgent)),
		os.Symlink(filepath.Join("/usr/sbin", ipmiAgent), filepath.Join(t.agentDir(), ipmiAgent))); err != nil {
		return err
	}
	t.cluster, err = sandbox.Start(ctx, sandbox.Options{
		CRDs: []string{"deploy/crds"}, Seed: w.objects(t),
		// The API server then renews no Lease of its own, which would pass for the contender's.
		APIServerArgs: []string{"--feature-gates=APIServerIdentity=false,UnknownVersionInteroperabilityProxy=false"},
	})
	if err != nil {
		return err
	}
	t.protobuf = rest.CopyConfig(t.cluster.Config)
	t.protobuf.ContentType = runtime.ContentTypeProtobuf
	t.core, t.crs = coreclient.NewForConfigOrDie(t.protobuf), t.cluster.Remediations(namespace)
	if err := w.await(ctx, t.cluster); err != nil {
		return err
	}
	t.logf("a cluster of %d nodes and %d pods is up after %.1f s", w.nodes, w.pods, time.Since(began).Seconds())
	t.outcomes, err = t.watchOutcomes(ctx)
	return err
}

func (t *trial) close() {
	if t.process != nil {
		t.kill()
	}
	if t.cluster != nil {
		if t.keep != "" {
			if err := t.keepLogs(); err != nil {
				t.logf("cannot keep the logs: %v", err)
			}
		}
		t.cluster.Close()
	}
	_ = os.RemoveAll(t.dir)
}

func (t *trial) keepLogs() error {
	dir := filepath.Join(t.keep, t.name)
	err := os.MkdirAll(dir, 0o755)
	for name, path := range map[string]string{
		"controller.log": t.logPath, "agent.log": t.journalPath(),
		"kube-apiserver.log": filepath.Join(t.cluster.Dir, "kube-apiserver.log"), "etcd.log": filepath.Join(t.cluster.Dir, "etcd.log"),
	} {
		// A trial that failed early has not written them all.
		if text, missing := os.ReadFile(path); missing == nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o644))
		}
	}
	return err
}

func (t *trial) agentDir() string  { return filepath.Join(t.dir, "agents") }
func (t *trial) recordDir() string { return filepath.Join(t.dir, "records") }

// nextNode returns one that has not been fenced yet.
func (t *trial) nextNode() string {
	t.taken++
	return fixture.NodeName(t.taken - 1)
}

// nextRecorded is nextNode, for a remediation through the recording agent.
func (t *trial) nextRecorded() string {
	node := t.nextNode()
	t.recorded[node] = true
	return node
}

func (t *trial) record(l line, value float64) {
	t.logf("%s: %s", l.work, cell([]float64{value}, l.unit))
	t.measured.add(l.work, t.contender, value)
}

func (t *trial) logf(format string, args ...any) { log.Printf(t.name+": "+format, args...) }

// sleep ends early with ctx, which the caller's next request then reports.
func sleep(ctx context.Context, span time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
}
