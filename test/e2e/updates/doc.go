// Package updates tests OS rollouts with the built binary, a real control plane
// and real agents on simulated hosts, whose own counts of reboots are the judge.
package updates
