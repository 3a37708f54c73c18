//go:build shareddata

package install_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

func TestSharedR16HelmLeavesThePeersCRDsAlone(t *testing.T) {
	t.Parallel()
	s := shell{sandbox.ForTest(t, sandbox.Options{Bare: true}), t.TempDir()}
	install := func(verb string, releases ...string) {
		for _, release := range releases {
			s.run(t, "kubectl", verb, "-f", filepath.Join(os.Getenv("SHARED_DIR"), "data", "fencing", release, "crds"))
		}
	}
	keep := func(verb string, args ...string) {
		t.Helper()
		before := s.crds(t)
		s.helm(t, verb, args...)
		after := strings.Join(strings.Fields(s.crds(t)), " ") + " "
		for line := range strings.Lines(before) {
			if !strings.Contains(after, strings.Join(strings.Fields(line), " ")+" ") {
				t.Errorf("helm %s changed or deleted %s", verb, line)
			}
		}
	}
	// NHC's is ours at first, and is then replaced as OLM would.
	install("create", "far-v0.4.0")
	keep("install", deploy)
	install("replace", "far-head", "nhc-head")
	keep("upgrade", deploy)
	keep("uninstall")
	keep("install", deploy)
}
