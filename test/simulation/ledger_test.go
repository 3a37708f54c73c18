package simulation

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/test/simulation/internal/world"
)

func TestRule02AStaleLedgerOfTheSameEpochIsRebuilt(t *testing.T) {
	s := newStage(t, healthy)
	s.EditPolicy(func(spec *own.DisruptionPolicySpec) { spec.MaxDisrupted = new(intstr.FromInt(1)) })
	s.At(world.Before, "write ledger", func(p *world.Process) { p.Freeze(20 * time.Second) })
	s.At(world.After, "commit WatchingLease", func(p *world.Process) {
		s.LoseLedger()
		s.After(5*time.Second, func() { s.Create("node-2", "node-2", s.spec); p.Crash(time.Second) })
	})
	s.fence(2 * time.Minute)
	s.end(outcome{reason: finished, cuts: 2, on: true})
}
