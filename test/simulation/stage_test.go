package simulation

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	api "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/test/simulation/internal/fencing"
	"node-orchestrator.dev/orchestrator/test/simulation/internal/world"
)

const target = "node-1"

func newLab(t *testing.T) *world.Lab {
	t.Helper()
	lab, err := world.NewLab()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := lab.Close(); err != nil {
			t.Error(err)
		}
	})
	return lab
}

// stage is a scripted world: three nodes, replica a leading and b standing by.
type stage struct {
	*world.World
	*fencing.Fencing
	t    *testing.T
	a, b *world.Replica
	spec api.FenceAgentsRemediationSpec
	key  string
}

var (
	hung    = world.Host{On: true, Hung: true}
	healthy = world.Host{On: true}
)

// newStage makes the target like first, and gives the other nodes its role.
func newStage(t *testing.T, first world.Host) *stage {
	t.Helper()
	t.Parallel()
	w := newLab(t).New(world.Options{Scripted: true, Transcript: true})
	first.Name = target
	w.AddHost(first)
	for _, name := range []string{"node-2", "node-3"} {
		w.AddHost(world.Host{Name: name, On: true, ControlPlane: first.ControlPlane})
	}
	s := &stage{World: w, Fencing: fencing.New(w), t: t}
	s.a, s.b, s.spec = w.AddReplica("a", "infra-a"), w.AddReplica("b", "infra-b"), s.Spec(fencing.AgentSplit)
	return s
}

// fence creates the remediation, and lets that much time pass.
func (s *stage) fence(d time.Duration) {
	s.RunFor(time.Second)
	s.key = s.Create(target, target, s.spec)
	s.RunFor(d)
}

// outcome is what a scenario must come to.
type outcome struct {
	// reason is that of the condition Succeeded, or empty if the object is gone.
	reason      string
	cuts        int
	on, hasPods bool
}

const (
	finished    = "RemediationFinishedSuccessfully"
	interrupted = "RemediationInterruptedByNHC"
)

var rebooted = outcome{reason: finished, cuts: 1, on: true}

// expect checks the state of things now.
func (s *stage) expect(want outcome) {
	s.t.Helper()
	s.check()
	got := outcome{cuts: s.Counts[fencing.CountPowerCycles], on: s.Host(target).On, hasPods: s.HasPods(target)}
	if cr := s.CRs.Get(s.key); cr != nil {
		got.reason = "no status"
		if shown := meta.FindStatusCondition(cr.Status.Conditions, api.ConditionSucceeded); shown != nil {
			got.reason = shown.Reason
		}
	}
	if got != want {
		s.t.Fatalf("got %+v, want %+v\n%s", got, want, s.Transcript())
	}
}

// end checks the outcome, and then every invariant to the end of the schedule. It returns the story up to the outcome.
func (s *stage) end(want outcome) string {
	s.t.Helper()
	s.expect(want)
	story := s.Transcript()
	s.finish()
	return story
}

// finish checks every invariant to the end of the schedule.
func (s *stage) finish() {
	s.t.Helper()
	story := s.Transcript()
	s.Finish()
	s.check()
	if missed := s.Missed(); missed != "" {
		s.t.Fatalf("the scenario never came to the point %q\n%s", missed, story)
	}
	for name := range s.Counts {
		if strings.HasPrefix(name, world.LimitPrefix) {
			s.t.Fatalf("a scenario must not need the %s\n%s", name, s.Transcript())
		}
	}
}

func (s *stage) check() {
	s.t.Helper()
	if v := s.Violation; v != nil {
		s.t.Fatalf("invariant %s: %s\n%s", v.Invariant, v.Detail, s.Transcript())
	}
}

func crash(p *world.Process) { p.Crash(time.Minute) }
