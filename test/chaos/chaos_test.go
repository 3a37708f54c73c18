package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

var (
	remediationCount = flag.Int("remediations", len(deck), "number of hand-made remediations; health checks and drills add theirs")
	faultCount       = flag.Int("faults", len(deck), "number of faults of the main replicas; the default deals every kind")
	seedFlag         = flag.Uint64("seed", 1, "seed of the faults' kinds, targets and lengths; 0 picks one")
)

const (
	leaseDuration = 3 * time.Second
	agentTimeout  = 2 * time.Second
	// lull is how long the faults wait for the work. Only a failing test uses it up.
	lull = 2 * sandbox.Patience
)

func TestChaos(t *testing.T) {
	if *faultCount < 1 || *remediationCount < *faultCount {
		t.Fatalf("need at least one fault, and a remediation for each; got %d and %d", *faultCount, *remediationCount)
	}
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("seed %d", seed)
	w := newWorld(t, seed)
	began := time.Now()

	var workers sync.WaitGroup
	jobs := make(chan int, *remediationCount)
	for _, m := range w.machines {
		w.spawn(&workers, func() error { return w.work(m, jobs) })
	}
	for act := 0; act*len(deck) < *faultCount && w.ctx.Err() == nil; act++ {
		w.play(act, jobs)
	}
	close(jobs)
	w.await(&workers)
	if !t.Failed() {
		sandbox.Eventually(t, w.nothingLeft)
		time.Sleep(agentTimeout) // for a stray command to arrive, if there is one
	}
	w.judge()
	t.Logf("main replicas: %s; %s", w.main, w.moments)
	t.Logf("add-on replicas: %s", w.addons)
	t.Logf("%d machines in %s", len(w.machines)+len(w.hosts), time.Since(began).Round(time.Second))
}

// play deals the deck once to the main replicas. Meanwhile every host hangs once and is
// updated once, and the add-on is upgraded again and again. The act then waits for that
// work, since endless fencing would keep a DaemonSet from ever rolling.
func (w *world) play(act int, jobs chan<- int) {
	var work sync.WaitGroup
	w.updatesDue.Store(int64(len(w.hosts)))
	for i, h := range w.hosts {
		steps := [2]func() error{
			func() error { return w.update(h, act, i == act%len(w.hosts)) },
			func() error { return w.hang(h, act) },
		}
		first := count((i+2*act)%3 == 2) // A hung host takes an update's place in the budget, so few hang first.
		w.spawn(&work, func() error {
			if err := steps[first](); err != nil {
				return err
			}
			return steps[1-first]()
		})
	}
	storm, calm := context.WithCancel(w.ctx)
	w.spawn(&work, func() (err error) {
		for err = w.upgrade(); err == nil && storm.Err() == nil; {
			err = w.upgrade()
		}
		return err
	})
	for i := act * len(deck); i < min((act+1)*len(deck), *faultCount) && w.ctx.Err() == nil; i++ {
		w.check(w.strikeBatch(i, jobs))
	}
	calm()
	w.await(&work)
}

// check fails the test, and has all other work stop and say where it was.
func (w *world) check(err error) {
	if err != nil {
		w.t.Error(err)
		w.stop(errors.New("stopped by another failure"))
	}
}

func (w *world) spawn(group *sync.WaitGroup, work func() error) { group.Go(func() { w.check(work()) }) }

func (w *world) await(group *sync.WaitGroup) {
	defer w.limitLull().Stop()
	group.Wait()
}

func (w *world) limitLull() *time.Timer {
	return time.AfterFunc(lull, func() { w.stop(fmt.Errorf("not done %s after the last fault", lull)) })
}

// poll is sandbox.Wait for what may rightly take until the end of the act.
func (w *world) poll(check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-w.ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(w.ctx), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func idle() error { return nil }

func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func between(rng *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(rng.Int64N(int64(high-low)))
}
