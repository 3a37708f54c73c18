// Package simulation runs the real engine, machines, workflows, ledger and store
// against a simulated cluster, under seeded faults, and judges them by the
// simulated world's truth. Package world says how a workflow plugs in.
package simulation

import (
	"node-orchestrator.dev/orchestrator/test/simulation/fencing"
	"node-orchestrator.dev/orchestrator/test/simulation/world"
)

// Suite is a family of schedules.
type Suite struct {
	Name string
	// Populate fills an empty world with hosts, replicas and workflows, drawing on its seed.
	Populate func(*world.World)
}

// Suites lists every family.
var Suites = []Suite{
	{"remediation", fencing.Populate},
}

// Run plays one schedule to its end.
func (s Suite) Run(lab *world.Lab, options world.Options) *world.World {
	w := lab.New(options)
	s.Populate(w)
	w.Storm()
	w.Finish()
	return w
}
