package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/test/bench/internal/fixture"
)

const (
	singlePods = 20
	// breather lets a contender finish with one failure before the next comes.
	breather = 500 * time.Millisecond
)

// singleStage has the rows in which one node fails at a time.
func (c *config) singleStage() stage {
	worst := line{work: fmt.Sprintf("One failure, CR to agent start, worst of %d", c.repeats), unit: "ms", target: "a third of FAR's"}
	typical := line{work: "One failure, CR to agent start, median", unit: "ms"}
	few := line{work: fmt.Sprintf("One failure, %d pods, CR to Succeeded, median", singlePods), unit: "ms"}
	many := line{work: fmt.Sprintf("The same with %d more namespaces", c.namespaces), unit: "ms"}
	slowdown := line{work: "Slowdown from those namespaces", unit: "times", of: many.work, over: few.work, target: "no slower"}

	latency := step{rows: []string{"latency", "namespaces"}, lines: []line{worst, typical, few}, measure: func(ctx context.Context, t *trial) error {
		toAgent, toSuccess, err := t.fenceInTurn(ctx, c.repeats)
		if err == nil {
			t.record(worst, slices.Max(toAgent))
			t.record(typical, median(toAgent))
			t.record(few, median(toSuccess))
		}
		return err
	}}
	namespaces := step{rows: []string{"namespaces"}, lines: []line{many, slowdown}, measure: func(ctx context.Context, t *trial) error {
		if err := fixture.InParallel(c.namespaces, burstCreators, func(i int) error {
			_, err := t.core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("extra-", i)}}, metav1.CreateOptions{})
			return err
		}); err != nil {
			return err
		}
		_, toSuccess, err := t.fenceInTurn(ctx, c.repeats/2)
		if err == nil {
			t.record(many, median(toSuccess))
		}
		return err
	}}
	nodes := 1 + c.repeats + ipmiNodes + c.repeats/2
	return stage{name: "single", runs: c.runs, world: &world{nodes: nodes, pods: nodes * singlePods}, steps: []step{latency, ipmiStep(), namespaces}}
}

// fenceInTurn returns milliseconds.
func (t *trial) fenceInTurn(ctx context.Context, count int) (toAgent, toSuccess []float64, err error) {
	if err := t.startAndWarm(ctx); err != nil {
		return nil, nil, err
	}
	for range count {
		sleep(ctx, breather)
		took, err := t.fenceOne(ctx)
		if err != nil {
			return nil, nil, err
		}
		toAgent, toSuccess = append(toAgent, took.toAgent.Seconds()*1000), append(toSuccess, took.toSuccess.Seconds()*1000)
	}
	t.logf("ms to the agent %.0f, and to Succeeded %.0f", toAgent, toSuccess)
	return toAgent, toSuccess, nil
}
