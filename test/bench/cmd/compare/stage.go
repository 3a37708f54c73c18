package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"
)

// stage is some steps that share a cluster. Each contender gets a new one for each run.
type stage struct {
	name        string
	runs        int
	productOnly bool
	// world is nil for steps that need no cluster.
	world *world
	steps []step
}

// step measures some lines of the table. It runs if one of its rows is wanted.
type step struct {
	rows    []string
	lines   []line
	measure func(context.Context, *trial) error
}

func rowNames() []string {
	return []string{"burst", "large-burst", "latency", "ipmi", "namespaces", "idle", "scale", "restart", "soak"}
}

func (c *config) stages() []stage {
	return slices.Concat(c.burstStages(), []stage{c.singleStage(), c.idleStage(true), c.idleStage(false), c.scaleStage(), c.restartStage(), soakStage()})
}

// run has the contenders take turns, so that a change in the machine's speed hits them alike.
func (s stage) run(ctx context.Context, c *config, measured results) error {
	for run := 1; run <= s.runs; run++ {
		for _, contender := range c.contenders {
			if s.productOnly && contender != product {
				continue
			}
			t := &trial{config: c, name: fmt.Sprintf("%s-%d-%s", s.name, run, contender), contender: contender, measured: measured}
			began := time.Now()
			if err := s.runTrial(ctx, t); err != nil {
				return fmt.Errorf("%s: %w", t.name, err)
			}
			log.Printf("%s: took %.0f s in all", t.name, time.Since(began).Seconds())
		}
	}
	return nil
}

func (s stage) runTrial(ctx context.Context, t *trial) (err error) {
	ctx, t.abort = context.WithCancelCause(ctx)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		t.abort(nil)
		t.close()
	}()
	if s.world != nil {
		if err := t.open(ctx, *s.world); err != nil {
			return err
		}
	}
	for _, step := range s.steps {
		if err := step.measure(ctx, t); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
