package main

import (
	"context"
	"fmt"
	"time"
)

// idleWait is the time between a contender's one remediation and the reading of its memory.
const idleWait = 10 * time.Second

func (c *config) idleStage(bare bool) stage {
	kind := "realistic"
	if bare {
		kind = "bare"
	}
	idle := line{work: fmt.Sprintf("Idle memory, %d %s Nodes", c.idleNodes, kind), unit: "MiB", target: "less than FAR, with all four workflows"}
	peak := line{work: fmt.Sprintf("Peak memory until then, %s Nodes", kind), unit: "MiB"}
	measure := func(ctx context.Context, t *trial) error {
		if t.contender == product {
			if err := t.prepareAllWorkflows(ctx, noDeviceChecks); err != nil {
				return err
			}
		}
		if err := t.start(ctx); err != nil {
			return err
		}
		if err := t.becomeIdle(ctx); err != nil {
			return err
		}
		u, err := usageOf(t.process.PID())
		if err == nil {
			t.record(idle, u.rss)
			t.record(peak, u.peak)
		}
		return err
	}
	return stage{
		name: "idle-" + kind, runs: c.runs, world: &world{nodes: c.idleNodes, pods: c.idleNodes * burstPods, bare: bare, healthy: true},
		steps: []step{{rows: []string{"idle"}, lines: []line{idle, peak}, measure: measure}},
	}
}

// becomeIdle has the contender remediate one node, which fills the caches that are built on first use, and waits.
func (t *trial) becomeIdle(ctx context.Context) error {
	if t.contender == product {
		if err := t.awaitCoverage(ctx); err != nil {
			return err
		}
	}
	if _, err := t.fenceOne(ctx); err != nil {
		return err
	}
	_, err := t.withHeartbeats(ctx, func() error {
		sleep(ctx, idleWait)
		_, err := t.verifyPower(ctx)
		return err
	})
	return err
}
