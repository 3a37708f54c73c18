package simulation

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"node-orchestrator.dev/orchestrator/actions/fence"
	api "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/test/simulation/internal/fencing"
	"node-orchestrator.dev/orchestrator/test/simulation/internal/world"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// tell ends the scenario, and compares its story with a file.
func (s *stage) tell(name string, want outcome) {
	s.t.Helper()
	got, path := s.end(want), filepath.Join("testdata", name+".txt")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			s.t.Fatal(err)
		}
	}
	if kept, err := os.ReadFile(path); err != nil || string(kept) != got {
		s.t.Errorf("the story differs from %s (%v); if the new one is right, run the test with -update\n%s", path, err, got)
	}
}

func TestCrashAfterOffThenTimeoutThenStandby(t *testing.T) {
	s := newStage(t, hung)
	s.At(world.After, "off", func(p *world.Process) { crash(p); s.Annotate(s.key, api.TimedOutAnnotation) })
	s.fence(50 * time.Second)
	s.tell("crash-after-off-then-timeout", outcome{reason: interrupted, cuts: 1, on: true, hasPods: true})
}

func TestF12StandbyWithAnEmptyFilePowersOn(t *testing.T) {
	s := newStage(t, hung)
	s.At(world.Before, "commit PoweringOn", func(p *world.Process) {
		crash(p)
		s.b.Process.Crash(time.Second)
		s.ReplaceDisk(s.b)
	})
	s.fence(30 * time.Second)
	s.tell("f12-empty-file", rebooted)
}

func TestF12StandbyWithACorruptFilePowersOn(t *testing.T) {
	s := newStage(t, hung)
	s.At(world.After, "commit Confirming", func(p *world.Process) {
		crash(p)
		s.b.Process.Crash(time.Second)
		s.CorruptDisk(s.b)
	})
	s.fence(30 * time.Second)
	s.tell("f12-corrupt-file", rebooted)
}

func TestRule04AFrozenLeadersOffIsWaitedOut(t *testing.T) {
	s := newStage(t, world.Host{})
	s.spec.Timeout = "60s"
	s.Device(target).Script = map[fence.Action][]fencing.Quirk{fence.Off: {fencing.HangsButActs}}
	s.At(world.After, "start of off", func(p *world.Process) { p.Freeze(70 * time.Second) })
	s.fence(90 * time.Second)
	s.tell("two-leaders", outcome{reason: finished, on: true})
}

func TestRule05AWrongDeviceReleasesNothing(t *testing.T) {
	s := newStage(t, healthy)
	s.Miswire(target)
	s.Firewalled = true // Only the Lease can tell.
	s.fence(30 * time.Second)
	s.tell("wrong-device", outcome{reason: "WrongDeviceSuspected", cuts: 1, on: true, hasPods: true})
}

func TestRule08TheLeaderHandsOverRatherThanFenceItself(t *testing.T) {
	s := newStage(t, healthy)
	s.a.Node = target
	s.fence(30 * time.Second)
	s.tell("own-node", rebooted)
}

func TestACleanShutdownSparesTheStandbyTheWait(t *testing.T) {
	s := newStage(t, hung)
	s.At(world.After, "start of off", (*world.Process).Shutdown)
	s.fence(5 * time.Second)
	s.tell("clean-shutdown", rebooted)
}
