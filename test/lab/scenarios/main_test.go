//go:build lab

// Package scenarios_test breaks real machines in the lab. `make lab-test` runs it.
package scenarios_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/test/lab"
	"node-orchestrator.dev/orchestrator/test/lab/records"
)

var rounds = flag.Int("rounds", 1, "how many times in a row to play each scenario")

// The running lab, which tests share for as long as they ask for the same form and pass.
var shared struct {
	*lab.Lab
	compact bool
}

func TestMain(m *testing.M) {
	lab.Main(func() int {
		defer closeLab()
		return m.Run()
	})
}

func closeLab() {
	if shared.Lab != nil {
		shared.Close()
		shared.Lab = nil
	}
}

const (
	workers = false
	compact = true
)

func useLab(t *testing.T, form bool) *lab.Lab {
	t.Helper()
	if shared.compact != form {
		closeLab()
	}
	if shared.Lab == nil {
		l, err := lab.Start(t.Context(), lab.Options{Compact: form, Narrate: func(format string, args ...any) {
			fmt.Println("   ", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
		}})
		must(t, err)
		shared.Lab, shared.compact = l, form
	}
	return shared.Lab
}

// round is one play of a scenario.
type round struct {
	*testing.T
	*lab.Lab
	ctx context.Context
	// first is the witness's last record before the round.
	first records.Record
	// logged is the length of each BMC's log before the round.
	logged map[*bmc.Machine]int
}

// play runs a scenario in each round, from a settled lab.
func play(t *testing.T, form bool, scenario func(*round)) {
	for i := range *rounds {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			l := useLab(t, form)
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(l.Describe(context.Background()))
					closeLab()
				}
			})
			r := &round{T: t, Lab: l, ctx: t.Context(), first: l.Witness.Last(), logged: map[*bmc.Machine]int{}}
			r.logged[l.Spare] = len(l.Spare.Log())
			for _, m := range l.Machines {
				r.logged[m.Machine] = len(m.Log())
			}
			scenario(r)
		})
	}
}

// finish waits until the cluster is whole and the witness is writing. It then checks that the witness never had two
// writers and lost nothing, and that the given machine, if any, went off and on once, and that no other got a power command.
func (r *round) finish(fenced *bmc.Machine) {
	r.Helper()
	must(r.T, r.Settle(r.ctx))
	must(r.T, r.log().Judge())
	for m, before := range r.logged {
		log := m.Log()[before:]
		if m == fenced && !slices.Equal(log.Transitions(), []bmc.Action{bmc.Off, bmc.On}) || m != fenced && len(log) > 0 {
			r.Errorf("the power of %s (to be fenced: %t):\n%s", m.Name, m == fenced, log)
		}
	}
	for _, h := range r.log().Handovers() {
		r.Logf("the witness went from %s to %s, and was down for %.1f s", h.Last.Node, h.First.Node, h.Downtime().Seconds())
	}
}

// log returns the records of this round.
func (r *round) log() records.Log { return r.Witness.Since(r.first) }

func (r *round) wait(what string, check func(context.Context) error) {
	r.Helper()
	must(r.T, lab.Wait(r.ctx, what, check))
}

func (r *round) run(m *lab.Machine, command string) string {
	r.Helper()
	out, err := m.Run(r.ctx, command)
	must(r.T, err)
	return out
}

func (r *round) command(args ...string) string {
	r.Helper()
	out, err := r.Command(r.ctx, args...)
	must(r.T, err)
	return out
}

func (r *round) leaseAge(ctx context.Context, m *lab.Machine) (time.Duration, error) {
	lease, err := r.Coordination.Leases(corev1.NamespaceNodeLease).Get(ctx, m.Name, metav1.GetOptions{})
	if err != nil {
		return 0, err
	}
	return time.Since(lease.Spec.RenewTime.Time), nil
}

// awaitHeartbeat waits for the next renewal of a node's Lease.
func (r *round) awaitHeartbeat(m *lab.Machine) {
	r.Helper()
	start := time.Now()
	r.wait("a heartbeat", func(ctx context.Context) error {
		if age, err := r.leaseAge(ctx, m); err != nil || age > time.Since(start) {
			return errors.Join(fmt.Errorf("the Lease of %s is %s old", m.Name, age), err)
		}
		return nil
	})
}

func (r *round) awaitRecords(count int) {
	r.Helper()
	last := r.Witness.Last()
	r.wait("more records", func(context.Context) error {
		if got := len(r.Witness.Since(last)) - 1; got < count {
			return fmt.Errorf("%d of %d have come", got, count)
		}
		return nil
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
