// Command compare measures the product beside the floor (see ../floor) and, given its binary,
// Fence Agents Remediation. They take turns, each on a fresh sandbox. It prints one Markdown
// table, with progress on standard error, and exits non-zero if any outcome is wrong.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The contenders.
const (
	product = "product"
	floor   = "floor"
	far     = "far"
)

// config is the command line.
type config struct {
	rows, contenders []string
	runs             int
	keep             string
	programs         programs

	burst, largeBurst, repeats, namespaces      int
	idleNodes, nodes, pods, live, history, soak int
	leaseRate                                   int
	window                                      time.Duration
}

func main() {
	log.SetFlags(log.Ltime)
	debug.SetGCPercent(400) // The contenders need the processor more than the memory.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if exit, ok := errors.AsType[isolatedExit](err); ok {
		os.Exit(int(exit))
	} else if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	c, err := parseFlags()
	if err != nil {
		return err
	}
	// This comes first, because a build may need the network.
	if err := c.programs.build(ctx, c); err != nil {
		return err
	}
	if c.programs.far != "" {
		if os.Getenv(isolatedVariable) == "" {
			return runIsolated(ctx)
		}
		if err := raiseLoopback(); err != nil {
			return err
		}
	}
	began, measured := time.Now(), results{}
	var lines []line
	var failures error
	for _, s := range c.stages() {
		if s.steps = slices.DeleteFunc(s.steps, func(s step) bool { return !c.wants(s.rows...) }); len(s.steps) == 0 {
			continue
		}
		err := s.run(ctx, c, measured)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err != nil {
			log.Print("FAILED: ", err)
			failures = errors.Join(failures, err)
		}
		for _, step := range s.steps {
			for _, l := range step.lines {
				l.failed = err != nil
				lines = append(lines, l)
			}
		}
	}
	log.Print("done in ", time.Since(began).Round(time.Second))
	fmt.Print(measured.table(lines))
	return failures
}

func parseFlags() (*config, error) {
	c := &config{}
	rows := flag.String("rows", strings.Join(rowNames(), ","), "rows to measure")
	only := flag.String("only", "", "contenders, from product, floor and far (default: all that there are)")
	flag.StringVar(&c.programs.far, "far", "", "binary of Fence Agents Remediation; everything then runs in a network namespace")
	flag.StringVar(&c.programs.product, "product", "", "binary of the product (default: build it)")
	flag.StringVar(&c.keep, "keep", "", "directory in which to keep the logs")
	flag.DurationVar(&c.window, "window", time.Minute, "scale: how long the idle product is watched")
	counts := []struct {
		value         *int
		name          string
		usual, least  int
		documentation string
	}{
		{&c.runs, "runs", 3, 1, "runs of each row"},
		{&c.burst, "burst", 100, 1, "burst: failures"},
		{&c.largeBurst, "large-burst", 500, 1, "large-burst: failures"},
		{&c.repeats, "repeats", 20, 2, "latency: failures, one after another; namespaces takes half as many"},
		{&c.namespaces, "namespaces", 200, 1, "namespaces: how many are added"},
		{&c.idleNodes, "idle-nodes", 1000, 2, "idle: nodes"},
		{&c.nodes, "nodes", 5000, 2, "scale: nodes"},
		{&c.pods, "pods", 150_000, 1, "scale: pods"},
		{&c.leaseRate, "lease-rate", 100, 0, "idle and scale: most renewals of node Leases in a second; 5000 kubelets would send 500"},
		{&c.live, "live", 5000, 1, "restart: unfinished remediations"},
		{&c.history, "history", 1_000_000, 0, "restart: entries in the history"},
		{&c.soak, "soak", 100_000, 10, "soak: simulated remediations"},
	}
	for _, count := range counts {
		flag.IntVar(count.value, count.name, count.usual, count.documentation)
	}
	flag.Parse()
	for _, count := range counts {
		if *count.value < count.least {
			return nil, fmt.Errorf("-%s must be at least %d", count.name, count.least)
		}
	}
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("%q is not a flag", flag.Arg(0))
	case c.window <= 0:
		return nil, errors.New("-window must be above zero")
	}
	var err error
	for _, path := range []*string{&c.programs.far, &c.programs.product} {
		if *path != "" {
			if *path, err = exec.LookPath(*path); err != nil {
				return nil, err
			}
		}
	}
	if c.contenders = []string{product, floor}; c.programs.far != "" {
		c.contenders = append(c.contenders, far)
	}
	if *only != "" {
		if c.contenders, err = choose("-only", *only, c.contenders); err != nil {
			return nil, fmt.Errorf("%w (far needs -far)", err)
		}
	}
	c.rows, err = choose("-rows", *rows, rowNames())
	return c, err
}

// choose returns the members of known that a list with commas names.
func choose(flagName, list string, known []string) ([]string, error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: there is no %q; choose from %s", flagName, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(names, name) }), nil
}

func (c *config) wants(rows ...string) bool {
	return slices.ContainsFunc(rows, func(row string) bool { return slices.Contains(c.rows, row) })
}
