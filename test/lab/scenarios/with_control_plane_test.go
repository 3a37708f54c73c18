//go:build lab

package scenarios_test

import (
	"testing"

	"node-orchestrator.dev/orchestrator/test/lab"
)

// The file's name puts this last, since it needs a lab of another form.
func TestCompactClusterLosesTheWitnessAndEveryLeader(t *testing.T) {
	var all [][]lab.Phase
	play(t, compact, func(r *round) {
		m, err := r.Leader(r.ctx)
		must(r.T, err)
		must(r.T, r.Witness.MoveTo(r.ctx, m))
		must(r.T, r.Lead(r.ctx, m))
		if leader, err := r.Leader(r.ctx); leader != m || r.Witness.Machine() != m {
			r.Fatalf("the product's leader or the witness has left %s by itself (%v)", m.Name, err)
		}
		all = append(all, r.recoverFrom(cutPower))
	})
	t.Log(table(all))
}
