//go:build shareddata

package health

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

func TestSharedOnThePeersCRDs(t *testing.T) {
	peers := filepath.Join(os.Getenv("SHARED_DIR"), "data/fencing")
	suite(t, false, func(t *testing.T, c *sandbox.Cluster) {
		policy, err := os.ReadFile("../../../deploy/crds/node-orchestrator.dev_disruptionpolicies.yaml")
		if err := errors.Join(err, c.Apply(t.Context(), policy),
			c.InstallCRDs(t.Context(), filepath.Join(peers, "nhc-head/crds")),
			c.InstallCRDs(t.Context(), filepath.Join(peers, "far-head/crds"))); err != nil {
			t.Fatal(err)
		}
	})
}
