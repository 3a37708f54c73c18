package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/store"
	"node-orchestrator.dev/orchestrator/test/bench/internal/fixture"
)

// stuckPool is a failure domain whose devices do not obey. It also names the namespace of its remediations.
const stuckPool = "stuck"

// Those that get a claim fail their first attempt and keep the claim until the next. The others wait for the budget.
const stuckPolicy = `
apiVersion: node-orchestrator.dev/v1alpha1
kind: DisruptionPolicy
metadata: {name: default}
spec: {topologyKey: ` + fixture.PoolLabel + `, fencing: {maxConcurrentPerDomain: 100}}
`

func (t *trial) stuckRemediation(node string) *fencing.FenceAgentsRemediation {
	cr := t.remediation(node, 0)
	cr.Namespace, cr.Spec.RetryInterval, cr.Spec.SharedParameters["--broken"] = stuckPool, "24h", "yes"
	return cr
}

func (c *config) restartStage() stage {
	acting := line{
		work: fmt.Sprintf("Restart with %d live machines and %d history entries: exec to agent start", c.live, c.history), unit: "s", target: "within 2 s",
	}
	measure := func(ctx context.Context, t *trial) error {
		if err := t.getStuck(ctx); err != nil {
			return err
		}
		for range c.runs {
			took, err := t.restart(ctx)
			if err != nil {
				return err
			}
			t.record(acting, took.Seconds())
		}
		return t.verifyStuck(ctx)
	}
	// The set-up is slow, so the runs share it.
	nodes := c.runs + c.live
	return stage{
		name: "restart", runs: 1, productOnly: true, world: &world{nodes: nodes, pods: nodes, stuck: c.live},
		steps: []step{{rows: []string{"restart"}, lines: []line{acting}, measure: measure}},
	}
}

// getStuck fills the history, and lets the product itself take every remediation as far as it can go.
func (t *trial) getStuck(ctx context.Context) error {
	began := time.Now()
	if err := errors.Join(t.cluster.CreateNamespace(ctx, stuckPool), t.cluster.Apply(ctx, []byte(stuckPolicy)), t.prepareProduct()); err != nil {
		return err
	}
	if err := fixture.FillHistory(t.replica.DataDir, t.history, t.world.nodes); err != nil {
		return err
	}
	t.logf("the history is full after %.0f s", time.Since(began).Seconds())
	if err := t.start(ctx); err != nil {
		return err
	}
	if err := t.replica.WaitReady(ctx); err != nil {
		return err
	}
	if err := t.awaitQuiet(ctx, t.live); err != nil {
		return err
	}
	t.logf("every machine is under way after %.0f s", time.Since(began).Seconds())
	return nil
}

// awaitQuiet waits until at least that many statuses have been written, and remediations are written to no longer.
func (t *trial) awaitQuiet(ctx context.Context, atLeast int) error {
	const pause, patience = 2 * time.Second, 30
	for last, quiet := -1, 0; quiet < patience; {
		sleep(ctx, pause)
		sent, err := t.requests(ctx)
		if err != nil {
			return err
		}
		writes := sent.where(func(r request) bool { return r.writes() && strings.HasPrefix(r.resource, remediationResource) }).total()
		switch {
		case writes != last:
			last, quiet = writes, 0
		case sent.where(isStatusWrite).total() >= atLeast:
			return nil
		default:
			quiet++
		}
	}
	return errors.New("the product has stopped short of the last remediation")
}

func isStatusWrite(r request) bool {
	return r.writes() && r.resource == remediationResource+"/status" && r.code == "200"
}

// restart kills the product, creates a remediation, and times a new process from its exec to that remediation's agent.
func (t *trial) restart(ctx context.Context) (time.Duration, error) {
	t.kill()
	node := t.nextRecorded()
	if err := t.create(ctx, t.remediation(node, 0)); err != nil {
		return 0, err
	}
	sleep(ctx, breather)
	began := time.Now()
	if err := t.start(ctx); err != nil {
		return 0, err
	}
	took, err := t.follow(ctx, node, began)
	if err != nil {
		return 0, err
	}
	u, err := usageOf(t.process.PID())
	if err != nil {
		return 0, err
	}
	t.logf("succeeded %.2f s after the exec, with %.2f CPU seconds and a peak of %.0f MiB", took.toSuccess.Seconds(), u.cpu, u.peak)
	return took.toAgent, t.awaitQuiet(ctx, 0)
}

// verifyStuck makes sure that the restarts had all that to carry, and repeated no attempt.
func (t *trial) verifyStuck(ctx context.Context) error {
	t.kill()
	list, err := t.cluster.Remediations(stuckPool).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	machines, err := t.verifyPower(ctx)
	if err != nil {
		return err
	}
	live := 0
	for _, cr := range list.Items {
		if starts := machines[cr.Name].starts; starts > 1 {
			return fmt.Errorf("the agent was run %d times for %s", starts, cr.Name)
		}
		if cr.Annotations[own.CheckpointAnnotation] != "" && meta.IsStatusConditionTrue(cr.Status.Conditions, fencing.ConditionProcessing) {
			live++
		}
	}
	s, err := store.Open(t.replica.DataDir, store.Options{})
	if err != nil {
		return err
	}
	stats := s.Stats()
	kept, _ := s.Retention()
	t.logf("the database has %d machines and %d history entries in %d MiB", stats.Machines, stats.History, stats.FileBytes>>20)
	if live != t.live || stats.Machines < t.live || stats.History < min(t.history, kept) {
		err = fmt.Errorf("%d remediations are live, and the database has %d machines and %d history entries", live, stats.Machines, stats.History)
	}
	return errors.Join(err, s.Close())
}
