package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

type fault struct {
	name              string
	shortest, longest time.Duration
	begin, end        func(*sandbox.Replica) error
}

func step(f func(*sandbox.Replica)) func(*sandbox.Replica) error {
	return func(r *sandbox.Replica) error {
		f(r)
		return nil
	}
}

var (
	kill  = step((*sandbox.Replica).Kill)
	start = (*sandbox.Replica).Start
	heal  = step(func(r *sandbox.Replica) { r.Proxy.Heal() })
)

const pastLease = leaseDuration + 500*time.Millisecond

// The deck is shuffled and dealt in full, again and again, so even a short run has every kind.
var deck = []fault{
	{"kill-restart", 0, 200 * time.Millisecond, kill, start},
	{"kill-restart", 0, 200 * time.Millisecond, kill, start}, // twice, because it costs the least time
	{"kill-failover", pastLease, pastLease + 500*time.Millisecond, kill, start},
	// The longest freeze lets the standby wait out our command and finish, before we wake and act on old news.
	{"sigstop", pastLease, pastLease + agentTimeout + 2*time.Second, step((*sandbox.Replica).Pause), step((*sandbox.Replica).Resume)},
	{"api-cut", 500 * time.Millisecond, pastLease + time.Second, step(func(r *sandbox.Replica) { r.Proxy.Cut() }), heal},
	{"api-stall", 500 * time.Millisecond, pastLease + time.Second, step(func(r *sandbox.Replica) { r.Proxy.Stall() }), heal},
	{"wipe", 0, 200 * time.Millisecond, (*sandbox.Replica).WipeData, start},
}

type tally struct {
	kinds                                       map[string]int
	onLeader, beforeOff, midRun, withMachineOff int
	takeovers                                   int32
}

func (t tally) String() string {
	return fmt.Sprintf("%d faults %v: %d on the leader, %d just before an off, %d with a remediation in flight, %d with a machine off; the Lease changed hands %d times",
		*faultCount, t.kinds, t.onLeader, t.beforeOff, t.midRun, t.withMachineOff, t.takeovers)
}

// injectFaults releases the remediations in batches, and strikes each batch once.
func (w *world) injectFaults(ctx context.Context, t *testing.T, rng *rand.Rand, jobs chan<- int) (tally, error) {
	sum := tally{kinds: map[string]int{}}
	var order []int
	for i, released := 0, 0; i < *faultCount; i++ {
		if i%len(deck) == 0 {
			order = rng.Perm(len(deck))
		}
		f := deck[order[i%len(deck)]]
		delay, length := between(rng, 0, 150*time.Millisecond), between(rng, f.shortest, f.longest)
		onLeader := i < len(deck) || rng.IntN(8) > 0
		beforeOff := rng.IntN(2) == 0

		if err := w.catchUp(ctx, released); err != nil {
			return sum, err
		}
		upTo := (i + 1) * *remediationCount / *faultCount
		struck, err := w.aim(ctx, beforeOff, func() {
			for ; released < upTo; released++ {
				jobs <- released
			}
		})
		if err != nil {
			return sum, err
		}
		leader, takeovers, err := w.leader(ctx)
		if err != nil {
			return sum, err
		}
		time.Sleep(delay)

		target, role := w.replicas[leader], "leader"
		if !onLeader {
			target, role = w.replicas[1-leader], "standby"
		}
		inFlight := w.inFlight.Load()
		sum.kinds[f.name]++
		sum.takeovers = takeovers
		sum.onLeader += count(onLeader)
		sum.beforeOff += count(beforeOff)
		sum.midRun += count(inFlight > 0)
		sum.withMachineOff += count(slices.ContainsFunc(w.hosts, func(h *host) bool { return !h.IsOn() }))
		t.Logf("%s fault %d: %s of %s (%s) for %s; %d in flight, %d finished",
			time.Now().Format("15:04:05.000"), i+1, f.name, target.Name, role, length.Round(time.Millisecond), inFlight, w.finished.Load())
		if err := f.begin(target); err != nil {
			return sum, err
		}
		struck()
		time.Sleep(length)
		if err := f.end(target); err != nil {
			return sum, err
		}
		// Neither replica may die of its own accord, whatever was done to it.
		if err := errors.Join(w.replicas[0].WaitReady(ctx), w.replicas[1].WaitReady(ctx)); err != nil {
			return sum, err
		}
	}
	return sum, nil
}

// aim calls release, and returns at the moment to strike: either just after a
// machine's power has changed, or while an off is authorised and not yet sent,
// held up by the status query before it. That query goes on when struck is called.
func (w *world) aim(ctx context.Context, beforeOff bool, release func()) (struck func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, sandbox.Patience, fmt.Errorf("no BMC was used for %s", sandbox.Patience))
	defer cancel()
	select {
	case <-w.powerChanged: // old news
	default:
	}
	var moment <-chan struct{} = w.powerChanged
	pauses := make(chan *bmc.Pause, 1)
	struck = func() {}
	if beforeOff {
		moment = nil
		w.ambushes <- pauses
	}
	release()
	for {
		select {
		case p := <-pauses:
			moment, struck = p.Reached(), p.Resume
		case <-moment:
			return struck, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// catchUp holds the next fault back while the replicas are far behind. Otherwise
// the faults would all strike the same few remediations, and the rest run in peace.
func (w *world) catchUp(ctx context.Context, released int) error {
	limit := int64(3 * *remediationCount / *faultCount)
	return sandbox.Wait(ctx, func(context.Context) error {
		if behind := int64(released) - w.finished.Load(); behind > limit {
			return fmt.Errorf("%d remediations are unfinished", behind)
		}
		return nil
	})
}

// leader returns the index of the replica that holds the Lease, and how often the Lease has changed hands.
func (w *world) leader(ctx context.Context) (index int, takeovers int32, err error) {
	err = sandbox.Wait(ctx, func(ctx context.Context) error {
		lease, err := w.cluster.Coordination.Leases(sandbox.Namespace).Get(ctx, "node-orchestrator", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if holder := lease.Spec.HolderIdentity; holder != nil && *holder != "" {
			index = slices.IndexFunc(w.replicas, func(r *sandbox.Replica) bool {
				identity, err := os.ReadFile(filepath.Join(r.DataDir, "identity"))
				return err == nil && strings.Contains(*holder, strings.TrimSpace(string(identity)))
			})
			if takeovers = *lease.Spec.LeaseTransitions; index >= 0 {
				return nil
			}
		}
		return errors.New("neither replica holds the Lease")
	})
	return index, takeovers, err
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
