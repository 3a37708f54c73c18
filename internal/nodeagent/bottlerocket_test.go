package nodeagent

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/hostapi"
)

// onBottlerocket returns a rig whose agent has reached a row, and checks only when it has a reason to.
func onBottlerocket(t *testing.T, row string) *rig {
	t.Parallel()
	r := newRig(t, true)
	r.config.CheckInterval = time.Hour
	r.start()
	r.reach(row)
	return r
}

func TestResetDeactivates(t *testing.T) {
	r := onBottlerocket(t, row9)
	r.stop()
	r.mark(row1)
	r.start()
	r.await(row3)
	r.expectCommands("prepare", "activate", "deactivate")
	r.reach(row9)
	r.expectCommands("prepare", "activate", "deactivate", "activate")
	r.mark("   ") // The controller has left.
	r.until("the deactivation", func() bool { return r.host.State() == hostapi.Staged })
}

func TestResetAbandonsARunningStep(t *testing.T) {
	r := onBottlerocket(t, row6)
	r.host.SetCommandTime(time.Hour)
	r.mark("perform-update")
	r.until("the activation", func() bool { return len(r.commands()) == 2 })
	r.mark(row1)
	r.host.SetCommandTime(0)
	r.await(row3)
	r.expectCommands("prepare", "activate", "deactivate")
	if rows := r.written(); slices.Contains(rows, row9) || slices.Contains(rows, "stabilize unknown ready unknown") {
		t.Errorf("the agent wrote %q", rows)
	}
}

func TestRestartWhileTheHostIsLocked(t *testing.T) {
	r := onBottlerocket(t, row6)
	r.host.SetCommandTime(time.Hour)
	r.mark("perform-update")
	r.until("the activation", func() bool { return len(r.commands()) == 2 })
	r.start()
	r.still()
	r.host.SetCommandTime(0)
	r.await(row9)
	r.expectCommands("prepare", "activate")
}

func TestSomebodyElsesActivation(t *testing.T) {
	r := onBottlerocket(t, row3)
	r.must(r.platform().Perform(t.Context(), newVersion))
	r.reach(row3)
	r.expectCommands("prepare", "activate")
	r.host.Offer("1.22.0")
	r.reach(row6)
	r.expectCommands("prepare", "activate", "deactivate", "prepare")
}

func TestUnplannedBootMidway(t *testing.T) {
	r := onBottlerocket(t, row6)
	r.host.Boot(false)
	r.step("perform-update", row9)
	r.host.Boot(true)
	r.fails("reboot-update", "no activated update")
	r.expectCommands("prepare", "prepare", "activate")
}

func TestFailedCommands(t *testing.T) {
	for command, test := range map[string][2]string{
		hostapi.Prepare: {row3, "prepare-update"}, hostapi.Activate: {row6, "perform-update"},
		hostapi.Deactivate: {row9, row1}, hostapi.Reboot: {row9, "reboot-update"},
	} {
		t.Run(command, func(t *testing.T) {
			r := onBottlerocket(t, test[0])
			r.host.FailNext(command)
			r.fails(test[1], "simulated failure")
			r.reach(row9)
			if r.note(api.AgentErrorAnnotation) != "" || r.host.State() != hostapi.Ready {
				t.Errorf("the host is %s, and the Node has %v", r.host.State(), r.current().Annotations)
			}
		})
	}
}

func TestFailedRefreshIgnoresTheStaleChoice(t *testing.T) {
	r := onBottlerocket(t, row3)
	r.host.FailNext(hostapi.Refresh)
	r.step(row1, quiet)
	if r.note(api.OfferedVersionAnnotation) != "" || !strings.Contains(r.note(api.AgentErrorAnnotation), "refresh ended as Failed") {
		t.Errorf("the Node has %v", r.current().Annotations)
	}
}

func TestOrderedVersionMustMatch(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.start()
		r.reach(row3)
		r.set(api.OrderedVersionAnnotation, "1.20.9")
		r.fails("prepare-update", `"1.20.9" is wanted, but the host would install "1.21.0"`)
		r.expectCommands()
		r.set(api.OrderedVersionAnnotation, "v"+newVersion)
		r.reach(row9)
		r.set(api.OrderedVersionAnnotation, "1.22.0")
		r.fails("reboot-update", `"1.22.0" is wanted`)
		r.expectReboots(0)
	})
}

func TestPinIsAppliedAndTakenBack(t *testing.T) {
	r := onBottlerocket(t, row3)
	offers := func(version string) {
		t.Helper()
		r.until("the offer of "+version, func() bool { return r.note(api.OfferedVersionAnnotation) == version })
	}
	r.host.Offer("1.19.0")
	r.host.Offer("1.22.0")
	r.host.SetVersionLock("v1.21.0")
	r.host.SetApplyTime(300 * time.Millisecond)
	r.set(api.PinnedVersionAnnotation, "1.19.0")
	offers("1.19.0")
	r.host.SetApplyTime(0)

	r.set(api.PinnedVersionAnnotation, "newest")
	r.await(quiet)
	if problem := r.note(api.AgentErrorAnnotation); !strings.Contains(problem, `version lock to "newest"`) {
		t.Errorf("the error is %q", problem)
	}
	r.set(api.PinnedVersionAnnotation, "1.22.0")
	offers("1.22.0")

	r.stop()
	r.set(api.PinnedVersionAnnotation, "")
	r.start()
	offers(newVersion)
	if r.host.VersionLock() != "v1.21.0" || r.note(api.AgentMemoryAnnotation) != "" {
		t.Errorf("the lock is %s, and the Node has %v", r.host.VersionLock(), r.current().Annotations)
	}
}

func TestStepTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	r.config.StepTimeout = 300 * time.Millisecond
	r.host.SetCommandTime(time.Hour)
	r.start()
	r.fails("prepare-update stabilize ready true", "no result within 300ms")
}

func TestOddHosts(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	platform := Bottlerocket(r.path("odd"))
	expect := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expect(platform.Reboot(t.Context(), ""), "unreachable")

	listener, err := net.Listen("unix", r.path("odd"))
	r.must(err)
	var refreshed atomic.Bool
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch path := request.URL.Path; {
		case path == "/os":
			_, _ = io.WriteString(w, `{"version_id":"0.4.0"}`)
		case path == "/actions/reboot":
			panic(http.ErrAbortHandler)
		case path == "/actions/refresh-updates":
			refreshed.Store(true)
		case refreshed.Load():
			_, _ = io.WriteString(w, `{"chosen_update":null,"most_recent_command":{"cmd_type":"prepare","cmd_status":"Success","stderr":null}}`)
		default:
			http.NotFound(w, request)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()

	_, err = platform.Version(t.Context())
	expect(err, "needs 0.4.1")
	_, err = platform.Check(t.Context(), "")
	expect(err, "something else is updating it")
	_, err = platform.Check(t.Context(), "")
	expect(err, "left no result")
	r.must(platform.Reboot(t.Context(), ""))
}

func TestSlowCheckHoldsNoOrderUp(t *testing.T) {
	r := onBottlerocket(t, row3)
	r.host.SetCommandTime(time.Hour)
	r.start()
	r.still()
	r.step("prepare-update", "prepare-update prepare-update busy true")
	r.host.SetCommandTime(0)
	r.await(row6)
}
