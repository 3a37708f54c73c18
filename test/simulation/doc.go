// Package simulation runs the real engine, machines, workflows, ledger and store
// against a simulated cluster, under seeded faults, and judges them by the
// simulated world's truth. Package world says how a workflow plugs in.
package simulation
