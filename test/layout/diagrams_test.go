package layout_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"node-orchestrator.dev/orchestrator/fsm/addon"
	"node-orchestrator.dev/orchestrator/fsm/health"
	"node-orchestrator.dev/orchestrator/fsm/remediation"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	"node-orchestrator.dev/orchestrator/fsm/update"
)

//go:generate go test -run TestDiagrams|TestFieldReference . -update

var rewrite = flag.Bool("update", false, "rewrite the generated pages")

// generated checks that the file at path, from the repository's root, holds page.
func generated(t *testing.T, path, page string) {
	t.Helper()
	if *rewrite {
		if err := os.WriteFile(root+"/"+path, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if written, err := os.ReadFile(root + "/" + path); string(written) != page {
		t.Fatalf("%s differs from the code (%v); run `make generate`", path, err)
	}
}

// TestDiagrams keeps the documented state diagrams equal to the tables.
func TestDiagrams(t *testing.T) {
	var page strings.Builder
	page.WriteString("# State diagrams\n\n`make generate` draws these from the transition tables. " +
		"A running replica serves them at `/api/v1/diagrams/{workflow}`.\n")
	for _, diagram := range [][2]string{
		{"Remediation", remediation.Machine().Table.Mermaid()},
		{"Health", health.Machine().Table.Mermaid()},
		{"Update", update.Machine().Table.Mermaid()},
		{"Rollout", rollout.Machine().Table.Mermaid()},
		{"Add-on", addon.Machine().Table.Mermaid()},
	} {
		page.WriteString("\n## " + diagram[0] + "\n\n```mermaid\n" + diagram[1] + "```\n")
	}
	generated(t, "docs/diagrams.md", page.String())
}
