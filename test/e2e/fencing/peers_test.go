//go:build shareddata

package fencing_test

import (
	"os"
	"path/filepath"
	"testing"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// TestSharedPeerCRDs runs on FAR's own CRDs, with none of ours installed.
func TestSharedPeerCRDs(t *testing.T) {
	for _, release := range []string{"far-v0.4.0", "far-head"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, sandbox.Options{CRDs: []string{filepath.Join(os.Getenv("SHARED_DIR"), "data", "fencing", release, "crds")}})
			l.start(t, sandbox.ReplicaOptions{})
			l.together(t, drivers[0], drivers[len(drivers)-1],
				scenario{"timed out", timedOutWhileOff}, scenario{"deleted", deletedWhileOff}, scenario{"left by FAR", leftByFAR},
				refused("a negative retrycount", "InvalidSpec", "retrycount", func(v *victim) { v.cr.Spec.RetryCount = -1 }),
				refused("a zero timeout", "InvalidSpec", "timeout", func(v *victim) { v.cr.Spec.Timeout = "0s" }),
				refused("an endless timeout", "InvalidSpec", "timeout", func(v *victim) { v.cr.Spec.Timeout = "99999999999h" }),
				refused("a path as agent", "UnknownAgent", "fence_", func(v *victim) { v.cr.Spec.Agent = "../fence_redfish" }))
		})
	}
}
