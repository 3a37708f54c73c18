package chaos

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

var (
	remediationCount = flag.Int("remediations", 3*len(deck), "number of remediations")
	faultCount       = flag.Int("faults", len(deck), "number of faults; the default deals every kind")
	seedFlag         = flag.Uint64("seed", 1, "seed of the faults' kinds, targets and lengths; 0 picks one")
)

const (
	leaseDuration = 3 * time.Second
	agentTimeout  = 2 * time.Second
	maxMachines   = 24
)

type world struct {
	cluster      *sandbox.Cluster
	remediations *sandbox.RemediationClient
	replicas     []*sandbox.Replica
	hosts        []*host
	auditLog     string

	powerChanged chan struct{} // holds a token once any machine's power has changed
	// A worker that finds a request here pauses its next remediation's first query, and replies with the pause.
	ambushes chan chan<- *bmc.Pause
	inFlight atomic.Int64
	finished atomic.Int64
}

func TestChaos(t *testing.T) {
	if *faultCount < 1 || *remediationCount < *faultCount {
		t.Fatalf("need at least one fault, and a remediation for each; got %d and %d", *faultCount, *remediationCount)
	}
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("seed %d", seed)
	rng := rand.New(rand.NewPCG(seed, 0))
	w := newWorld(t, rng)
	began := time.Now()

	ctx, stop := context.WithCancelCause(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop(nil)
	jobs := make(chan int, *remediationCount)
	for _, h := range w.hosts {
		workers.Go(func() {
			if err := w.work(ctx, h, jobs); err != nil {
				t.Error(err)
				stop(fmt.Errorf("stopped by the failure on %s", h.Name))
			}
		})
	}

	tally, err := w.injectFaults(ctx, t, rng, jobs)
	close(jobs)
	if err != nil {
		stop(err)
		t.Error(err)
	}
	limit := time.AfterFunc(sandbox.Patience, func() { stop(fmt.Errorf("not done %s after the last fault", sandbox.Patience)) })
	defer limit.Stop()
	workers.Wait()
	if !t.Failed() {
		sandbox.Eventually(t, w.ledgerDrained)
		time.Sleep(agentTimeout) // for a stray command to arrive, if there is one
	}
	w.judge(t)
	if w.finished.Load() != int64(*remediationCount) {
		t.Errorf("%d of %d remediations finished", w.finished.Load(), *remediationCount)
	}
	t.Logf("%d remediations on %d machines in %s; %s", w.finished.Load(), len(w.hosts), time.Since(began).Round(time.Second), tally)
}

func newWorld(t *testing.T, rng *rand.Rand) *world {
	w := &world{powerChanged: make(chan struct{}, 1), ambushes: make(chan chan<- *bmc.Pause, 1)}
	var auditArgs []string
	w.auditLog, auditArgs = auditPodDeletions(t)
	auditArgs = append(auditArgs, "--enable-priority-and-fairness=false") // the API server's CPU sets the pace
	w.cluster = sandbox.ForTest(t, sandbox.Options{CRDs: []string{"deploy/crds"}, APIServerArgs: auditArgs})
	w.remediations = w.cluster.Remediations(metav1.NamespaceDefault)

	for i := range min(maxMachines, *remediationCount) {
		// A quarter of the machines still have a fresh Lease when they are fenced.
		h := &host{freshLease: i%4 == 0}
		opts := sandbox.MachineOptions{Name: fmt.Sprint("node-", i), Rack: fmt.Sprint("rack-", i%5), Heartbeat: 10 * time.Second}
		if h.freshLease {
			opts.Heartbeat = time.Second
		}
		var err error
		if h.Machine, err = w.cluster.AddMachine(t.Context(), opts); err != nil {
			t.Fatal(err)
		}
		faults := bmc.Faults{Latency: between(rng, 5*time.Millisecond, 80*time.Millisecond)}
		if i%3 == 0 {
			faults.OffDelay = between(rng, 50*time.Millisecond, 300*time.Millisecond)
		}
		h.SetFaults(faults)
		h.OnChange(func(bool) {
			select {
			case w.powerChanged <- struct{}{}:
			default:
			}
		})
		w.hosts = append(w.hosts, h)
	}

	for _, node := range []string{"home-a", "home-b"} {
		r, err := w.cluster.StartReplica(t.Context(), sandbox.ReplicaOptions{
			NodeName: node, Proxied: true, Args: []string{fmt.Sprint("--lease-duration=", leaseDuration)},
		})
		if err != nil {
			t.Fatal(err)
		}
		w.replicas = append(w.replicas, r)
	}
	return w
}

func (w *world) ledgerDrained(ctx context.Context) error {
	cm, err := w.cluster.Core.ConfigMaps(sandbox.Namespace).Get(ctx, "node-orchestrator-ledger", metav1.GetOptions{})
	if err != nil {
		return err
	}
	var ledger struct{ Claims *[]json.RawMessage }
	text := cm.Data["ledger.json"]
	if err := json.Unmarshal([]byte(text), &ledger); err != nil || ledger.Claims == nil || len(*ledger.Claims) > 0 {
		return fmt.Errorf("the ledger has not drained: %s", text)
	}
	return nil
}

func between(rng *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(rng.Int64N(int64(high-low)))
}
