package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// soakReport is the output of the simulation's soak command.
type soakReport struct {
	Remediations int
	Samples      []soakSample
}

type soakSample struct{ Remediations, HeapBytes, Goroutines, FileBytes float64 }

func soakStage() stage {
	const mebibyte = 1 << 20
	count := line{work: "Remediations in one simulated run", target: "100000"}
	lines := []line{count}
	var record []func(t *trial, half, end soakSample)
	for _, figure := range []struct {
		name, unit string
		of         func(soakSample) float64
	}{
		{"heap", "MiB", func(s soakSample) float64 { return s.HeapBytes / mebibyte }},
		{"goroutines", "", func(s soakSample) float64 { return s.Goroutines }},
		{"database file", "MiB", func(s soakSample) float64 { return s.FileBytes / mebibyte }},
	} {
		last := line{work: "Its " + figure.name + " at the end", unit: figure.unit}
		growth := line{work: "Its " + figure.name + " at the end ÷ halfway", target: "levels off"}
		lines = append(lines, last, growth)
		record = append(record, func(t *trial, half, end soakSample) {
			t.record(last, figure.of(end))
			t.record(growth, figure.of(end)/figure.of(half))
		})
	}
	measure := func(ctx context.Context, t *trial) error {
		report, err := t.runSoak(ctx)
		if err != nil {
			return err
		}
		t.record(count, float64(report.Remediations))
		half := report.Samples[0]
		for _, sample := range report.Samples {
			if sample.Remediations <= float64(report.Remediations)/2 {
				half = sample
			}
		}
		for _, figure := range record {
			figure(t, half, report.Samples[len(report.Samples)-1])
		}
		return nil
	}
	return stage{name: "soak", runs: 1, productOnly: true, steps: []step{{rows: []string{"soak"}, lines: lines, measure: measure}}}
}

func (c *config) runSoak(ctx context.Context) (report soakReport, err error) {
	cmd := exec.CommandContext(ctx, c.programs.soak, "-json", fmt.Sprint("-remediations=", c.soak))
	cmd.Stderr, cmd.Cancel = os.Stderr, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	output, err := cmd.Output()
	if err != nil {
		return report, err
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return report, err
	}
	if len(report.Samples) < 2 {
		return report, fmt.Errorf("the simulation gave %d samples", len(report.Samples))
	}
	return report, nil
}
