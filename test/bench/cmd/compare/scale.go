package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

func (c *config) scaleStage() stage {
	memory := line{work: fmt.Sprintf("%d realistic Nodes, %d pods: idle memory", c.nodes, c.pods), unit: "MiB", target: "under 100 MiB"}
	peak := line{work: "At that size, peak memory", unit: "MiB"}
	cpu := line{work: fmt.Sprintf("At that size, share of a core over %.0f s", c.window.Seconds()), unit: "%", target: "under 2 %"}
	reports := line{work: "In that time, Node statuses reported", unit: "a second", target: number(float64(c.nodes)/statusPeriod.Seconds()) + ", as by kubelets"}
	renewals := line{work: "In that time, renewals of its own Leases"}
	writes := line{work: "In that time, other writes", target: "none"}
	ready := line{work: "At that size, exec to `/readyz`", unit: "s", target: "within 5 s"}
	leading := line{work: "At that size, exec to leading", unit: "s"}
	checkingMemory := line{work: "At that size, memory during a new leader's round of device checks", unit: "MiB"}
	checkingCPU := line{work: "Its share of a core then, without the agents", unit: "%"}

	measure := func(ctx context.Context, t *trial) error {
		if err := t.prepareAllWorkflows(ctx, noDeviceChecks); err != nil {
			return err
		}
		toReady, toLeading, err := t.timeStart(ctx)
		if err != nil {
			return err
		}
		t.record(ready, toReady.Seconds())
		t.record(leading, toLeading.Seconds())
		if err := t.becomeIdle(ctx); err != nil {
			return err
		}
		spell, err := t.watchIdle(ctx, t.window)
		if err != nil {
			return err
		}
		t.record(memory, spell.rss)
		t.record(peak, spell.peak)
		t.record(cpu, 100*spell.share)
		t.record(reports, spell.reports)
		t.record(renewals, float64(spell.writes[leaseRenewal]))
		t.record(writes, float64(spell.writes.total()-spell.writes[leaseRenewal]))
		if _, err := t.verifyPower(ctx); err != nil {
			return err
		}
		if spell, err = t.watchDeviceChecks(ctx); err != nil {
			return err
		}
		t.record(checkingMemory, spell.rss)
		t.record(checkingCPU, 100*spell.share)
		return nil
	}
	return stage{
		name: "scale", runs: c.runs, productOnly: true, world: &world{nodes: c.nodes, pods: c.pods, healthy: true},
		steps: []step{{rows: []string{"scale"}, lines: []line{memory, peak, cpu, reports, renewals, writes, ready, leading, checkingMemory, checkingCPU}, measure: measure}},
	}
}

// timeStart starts the product. In a new cluster it leads from the moment that it has created its Lease.
func (t *trial) timeStart(ctx context.Context) (toReady, toLeading time.Duration, err error) {
	leases, err := t.cluster.Coordination.Leases(sandbox.Namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + kube.Name})
	if err != nil {
		return 0, 0, err
	}
	defer leases.Stop()
	created := make(chan time.Time, 1)
	go func() {
		if event := <-leases.ResultChan(); event.Type == watch.Added {
			created <- time.Now()
		}
	}()
	began := time.Now()
	if err := t.start(ctx); err != nil {
		return 0, 0, err
	}
	if err := t.replica.WaitReady(ctx); err != nil {
		return 0, 0, err
	}
	toReady = time.Since(began)
	select {
	case at := <-created:
		return toReady, at.Sub(began), nil
	case <-ctx.Done():
		return 0, 0, ctx.Err()
	case <-time.After(sandbox.Patience):
		return 0, 0, errors.New("the product has not taken its Lease")
	}
}

// watchDeviceChecks puts a replica with the default interval in the product's place.
func (t *trial) watchDeviceChecks(ctx context.Context) (idleSpell, error) {
	t.kill()
	if err := t.prepareProduct(allWorkflows, "--data-dir="+t.replica.DataDir); err != nil {
		return idleSpell{}, err
	}
	if err := t.start(ctx); err != nil {
		return idleSpell{}, err
	}
	if err := t.replica.WaitReady(ctx); err != nil {
		return idleSpell{}, err
	}
	sleep(ctx, idleWait)
	return t.watchIdle(ctx, t.window/3)
}

// idleSpell is what the product used and wrote while only heartbeats happened.
type idleSpell struct {
	usage
	// share is of one core, and reports counts Node statuses in a second.
	share, reports float64
	writes         requests
}

func (t *trial) watchIdle(ctx context.Context, window time.Duration) (spell idleSpell, err error) {
	earlier, err := t.requests(ctx)
	if err != nil {
		return spell, err
	}
	var before, after usages
	var took time.Duration
	heartbeats, err := t.withHeartbeats(ctx, func() (err error) {
		began := time.Now()
		if before, err = t.usages(); err != nil {
			return err
		}
		sleep(ctx, window)
		after, err = t.usages()
		took = time.Since(began)
		return err
	})
	if err != nil {
		return spell, err
	}
	// The API server counts a request only after it has answered.
	sleep(ctx, 100*time.Millisecond)
	sent, err := t.requests(ctx)
	if err != nil {
		return spell, err
	}
	spell = idleSpell{
		usage: after.controller, share: (after.controller.cpu - before.controller.cpu) / took.Seconds(),
		reports: float64(heartbeats[statusReport]) / took.Seconds(), writes: sent.minus(earlier, heartbeats).where(request.writes),
	}
	t.logf("%.0f node Leases were renewed in a second", float64(heartbeats[leaseRenewal])/took.Seconds())
	t.logf("CPU seconds: %s", after.cpuSince(before))
	t.logf("writes by the product:%s", spell.writes.list(1))
	return spell, nil
}
