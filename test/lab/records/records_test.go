package records_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"node-orchestrator.dev/orchestrator/test/lab/records"
)

// play runs a script on a new volume. A capital letter starts that writer, a small one has it write, and "-" loses its next record.
func play(t *testing.T, script string) records.Log {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	disk, err := os.Create(filepath.Join(t.TempDir(), "volume"))
	must(err)
	defer disk.Close()
	volumes, numbers := map[string]*records.Volume{}, map[string]int{}
	var name string
	for step := range strings.SplitSeq(script, "") {
		if step == "-" {
			numbers[name]++
			continue
		}
		name = strings.ToLower(step)
		if step == name {
			numbers[name]++
			must(volumes[name].Append(records.Record{Number: numbers[name], Node: name, Writer: name}))
			continue
		}
		volumes[name], err = records.Open(disk)
		must(err)
		last, err := volumes[name].Last()
		must(err)
		numbers[name] = last.Number
	}
	reader, err := records.Open(disk)
	must(err)
	var log records.Log
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return log
		}
		must(err)
		log = append(log, record)
	}
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		name, script       string
		records, handovers int
		want               error
	}{
		{"one writer", "Aaaa", 3, 0, nil},
		{"one after another", "AaaBbbCc", 5, 2, nil},
		{"interleaved", "AaaBbabab", 7, 5, records.ErrOverlap},
		{"one late write of the old writer", "AaaBbbba", 6, 2, records.ErrOverlap},
		{"a write between the new writer's start and its first record", "AaaBabb", 5, 1, records.ErrOverlap},
		{"a lost record", "Aaa-a", 3, 0, records.ErrLost},
	} {
		t.Run(c.name, func(t *testing.T) {
			log := play(t, c.script)
			if err := log.Judge(); !errors.Is(err, c.want) || len(log) != c.records || len(log.Handovers()) != c.handovers {
				t.Errorf("got %v, want %v, %d records and %d handovers in %v", err, c.want, c.records, c.handovers, log)
			}
		})
	}
}
