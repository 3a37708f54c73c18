package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/binaries"
)

// programs holds the paths of what the benchmark runs.
type programs struct{ product, far, floor, agent, soak string }

func (p *programs) build(ctx context.Context, c *config) (err error) {
	if _, err := binaries.ControlPlane("etcd"); err != nil {
		return err
	}
	if p.agent, err = build(ctx, "test/bench/cmd/agent"); err != nil {
		return err
	}
	if slices.Contains(c.contenders, floor) {
		if p.floor, err = build(ctx, "test/bench/cmd/floor"); err != nil {
			return err
		}
	}
	if !slices.Contains(c.contenders, product) {
		return nil
	}
	if c.wants("soak") {
		if p.soak, err = build(ctx, "test/simulation/cmd/soak"); err != nil {
			return err
		}
	}
	if p.product == "" {
		p.product, err = binaries.Product(false)
	}
	return err
}

// build builds to a fixed path, so that go skips the link when nothing has changed.
func build(ctx context.Context, command string) (string, error) {
	root, err := binaries.Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, ".cache", "bench", filepath.Base(command))
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, "./"+command)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build ./%s: %w\n%s", command, err, output)
	}
	return path, nil
}
