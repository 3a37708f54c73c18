package layout_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"node-orchestrator.dev/orchestrator/fsm/health"
	"node-orchestrator.dev/orchestrator/fsm/remediation"
)

//go:generate go test -run TestDiagrams . -update

var update = flag.Bool("update", false, "rewrite docs/diagrams.md")

// TestDiagrams keeps the documented state diagrams equal to the tables.
func TestDiagrams(t *testing.T) {
	var page strings.Builder
	page.WriteString("# State diagrams\n\n`make generate` draws these from the transition tables. " +
		"A running replica serves them at `/api/v1/diagrams/{workflow}`.\n")
	for _, diagram := range [][2]string{
		{"Remediation", remediation.Machine().Table.Mermaid()},
		{"Health", health.Machine().Table.Mermaid()},
	} {
		page.WriteString("\n## " + diagram[0] + "\n\n```mermaid\n" + diagram[1] + "```\n")
	}
	const path = root + "/docs/diagrams.md"
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if written, err := os.ReadFile(path); err != nil || string(written) != page.String() {
		t.Fatalf("docs/diagrams.md differs from the tables (%v); run `make generate`", err)
	}
}
