package main

import (
	"strings"
	"testing"
)

func TestStoryEndsWellAndIsToldInOrder(t *testing.T) {
	t.Setenv("SANDBOX_RACE", "") // As `make demo` runs it. The other suites cover its steps with the race detector.
	var out strings.Builder
	if err := run(t.Context(), &out, true); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	rest := out.String()
	for _, want := range []string{
		"export KUBECONFIG=", "rack-b-2 hangs", "creating a FenceAgentsRemediation", "rack-b-2: Fencing", "rack-b-2: the power is off",
		"rack-b-2: Releasing", "rack-b-2: the power is on", "rack-b-2: Succeeded",
		"the switch of rack-a dies", "domain rack-a is held", "no BMC has received a command",
		"rack-a-1: Preparing", "rack-a-1: Soaking", "rack-a-2: Preparing", "after one reboot each",
		"returned on version 1.21.0 instead of 1.22.0", "os: Halted", "that version stays barred",
		"ended well",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", want, &out)
		}
	}
}
