package main

import (
	"context"
	"fmt"
	"time"

	"node-orchestrator.dev/orchestrator/test/bench/internal/fixture"
)

const (
	burstPods     = 10
	burstCreators = 16
	burstAgent    = time.Second
	// trailingWrites is how long the last events and statuses get, before requests are counted.
	trailingWrites = 2 * time.Second
)

func (c *config) burstStages() []stage {
	small := line{work: fmt.Sprintf("%d failures at once, %d pods each, 1 s agent: all succeeded", c.burst, burstPods), unit: "s", target: "3 times as fast as FAR; aim for 4.5"}
	large := line{work: fmt.Sprintf("%d at once", c.largeBurst), unit: "s", target: "4 times as fast as FAR"}
	growth := line{
		work: fmt.Sprintf("Growth from %d to %d", c.burst, c.largeBurst), unit: "times", of: large.work, over: small.work,
		target: "at most " + number(float64(c.largeBurst)/float64(c.burst)),
	}
	burst := func(name string, size int, lines ...line) stage {
		return stage{name: name, runs: c.runs, world: &world{nodes: size + 1, pods: (size + 1) * burstPods}, steps: []step{{
			rows: []string{name}, lines: lines,
			measure: func(ctx context.Context, t *trial) error { return t.measureBurst(ctx, size, lines[0]) },
		}}}
	}
	return []stage{burst("burst", c.burst, small), burst("large-burst", c.largeBurst, large, growth)}
}

func (t *trial) measureBurst(ctx context.Context, size int, l line) error {
	if err := t.startAndWarm(ctx); err != nil {
		return err
	}
	nodes := make([]string, size)
	for i := range nodes {
		nodes[i] = t.nextRecorded()
	}
	sleep(ctx, time.Second)
	earlier, err := t.requests(ctx)
	if err != nil {
		return err
	}
	before, err := t.usages()
	if err != nil {
		return err
	}

	began := time.Now()
	if err := fixture.InParallel(size, burstCreators, func(i int) error { return t.create(ctx, t.remediation(nodes[i], burstAgent)) }); err != nil {
		return err
	}
	created := time.Since(began)
	last, err := t.outcomes.await(ctx, nodes...)
	if err != nil {
		return err
	}
	atSuccess, err := t.usages()
	if err != nil {
		return err
	}

	if _, err := t.verifyPower(ctx); err != nil {
		return err
	}
	restored := time.Since(began)
	sleep(ctx, trailingWrites)
	after, err := t.usages()
	if err != nil {
		return err
	}
	sent, err := t.requests(ctx)
	if err != nil {
		return err
	}
	if err := t.verifyReleased(ctx, last, nodes...); err != nil {
		return err
	}
	// Again, for a second cut that came late.
	if _, err := t.verifyPower(ctx); err != nil {
		return err
	}
	t.record(l, last.at.Sub(began).Seconds())
	t.logf("all created after %.2f s, all on again after %.2f s; peak memory %.1f MiB", created.Seconds(), restored.Seconds(), after.controller.peak)
	t.logf("CPU seconds until all had succeeded: %s", atSuccess.cpuSince(before))
	t.logf("CPU seconds in all: %s", after.cpuSince(before))
	sent = sent.minus(earlier, requests{{"POST", remediationResource, "201"}: size})
	t.logf("%.1f requests per remediation:%s", float64(sent.total())/float64(size), sent.list(size))
	return nil
}
