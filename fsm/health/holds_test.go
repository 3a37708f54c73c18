package health

import (
	"testing"
	"time"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
)

func TestThresholdsRoundUp(t *testing.T) {
	for _, c := range []struct {
		min, max *disruption.Limit
		allowed  int
	}{
		{min: &disruption.Limit{Value: 51, Percent: true}, allowed: 2},
		{min: &disruption.Limit{Value: 4}, allowed: 1},
		{max: &disruption.Limit{Value: 30, Percent: true}, allowed: 2},
		{max: &disruption.Limit{}, allowed: 0},
		{max: &disruption.Limit{Value: 99}, allowed: 5},
	} {
		for failing := 1; failing <= 5; failing++ {
			r := newRig(t, 5)
			r.Spec.MinHealthy, r.Spec.MaxUnhealthy = c.min, c.max
			for i := range failing {
				r.fail(time.Duration(i)*time.Hour, i) // All but the first are pending, and count.
			}
			if got := r.settle(); len(got) > 0 != (failing <= c.allowed) {
				t.Errorf("min %v, max %v, %d of 5 failing: %q", c.min, c.max, failing, got)
			}
		}
	}
}

func TestStorm(t *testing.T) {
	r := newRig(t, 3)
	r.Spec.MinHealthy.Value, r.Spec.Cooldown = 2, time.Minute
	r.fail(0, 0, 1)
	r.expect()
	r.says(storm, "1 of 3 nodes are healthy")
	r.heal(1)
	r.expect()
	r.says(coolingDown, "00:01:00")
	r.now = r.now.Add(50 * time.Second)
	r.fail(time.Hour, 2)
	r.expect()
	r.heal(2)
	r.expect()
	r.expectAfter(time.Minute, "create n0 soft")
}

func TestAStormEndsAlthoughNoNodeIsUnhealthy(t *testing.T) {
	r := newRig(t, 3)
	r.Spec.Cooldown, r.Earlier = time.Minute, Storm{Active: true, Cooling: InstantOf(r.now.Add(-40 * time.Second))}
	r.expectAfter(20 * time.Second)
	r.fail(0, 0)
	r.expect("create n0 soft")
}

func newRack(t *testing.T) *rig {
	r := newRig(t, 5)
	r.Policy.MaxUnhealthyPerDomain = &disruption.Limit{Value: 25, Percent: true}
	for i := range 4 {
		r.Nodes[i].Domain = "rack"
	}
	return r
}

func TestADomainIsHeldUntilItsLastNodesHaveHadTimeToReport(t *testing.T) {
	r := newRack(t)
	r.fail(0, 0, 4)
	r.fail(time.Hour, 1)
	r.expect("create n4 soft")
	r.says(holding, "domain rack is held: 2 of its 4")
	r.heal(1)
	r.expect()
	r.expectAfter(r.Policy.Grace, "create n0 soft")
	if r.record.Data.Domains != nil {
		t.Errorf("left %v", r.record.Data.Domains)
	}
}

func TestAnApprovalCoversOnlyTheFailuresBeforeIt(t *testing.T) {
	r := newRack(t)
	r.Approvals = []string{"rack"}
	r.expect()
	r.fail(0, 0, 1)
	r.expect()
	r.Approvals = []string{"rack"}
	r.expect("create n0 soft", "create n1 soft")

	// Those two stay dead, so the rack is still over its limit.
	r.now = r.now.Add(time.Second)
	r.fail(0, 2)
	if r.expect(); !r.record.Data.Domains["rack"].Held {
		t.Error("a new failure raised no new hold")
	}
}

func TestQuarantineFollowsTheFencesOfOnePeriod(t *testing.T) {
	r := newRig(t, 1)
	r.Policy.FenceCount, r.Policy.FencePeriod = 2, time.Hour
	for _, pause := range []time.Duration{2 * time.Hour, time.Minute, time.Minute} {
		r.fail(0, 0)
		r.expect("create n0 soft", "count n0")
		r.heal(0)
		r.settle()
		r.now = r.now.Add(pause)
	}
	r.fail(0, 0)
	r.expect("quarantine n0")
	r.says(holding, "quarantined")
	r.Nodes[0].Quarantined = false
	r.expect("create n0 soft", "count n0")
}

func TestRule12GraceAfterAnOutageIsDurable(t *testing.T) {
	r := newRig(t, 1)
	r.fail(0, 0)
	r.Nodes[0].Off, r.Blind = true, true
	r.expect()
	r.Blind, r.Reconnected = false, r.now
	r.expect()
	r.Reconnected = time.Time{} // A new process knows of no outage.
	r.expectAfter(r.Policy.Grace, "create n0 soft")
}

func TestAMachineThatIsOffSkipsTheWaitButNoHold(t *testing.T) {
	r := newRack(t)
	r.fail(time.Hour, 0, 1, 4)
	r.Nodes[0].Off, r.Nodes[4].Off = true, true
	r.expect("create n4 soft")
	r.says(holding, "withheld from n0: domain rack")
}

func TestWhatKeepsOneNodeFromItsRemediation(t *testing.T) {
	for reason, arrange := range map[string]func(*rig, *Node){
		"a label excludes":        func(_ *rig, n *Node) { n.Excluded = true },
		"already has Kick n0":     func(_ *rig, n *Node) { n.Foreign = "Kick n0" },
		"held by maintenance":     func(r *rig, n *Node) { n.Lease = Lease{Holder: "maintenance", Expires: r.now} },
		"control-plane node cp-2": func(r *rig, n *Node) { n.ControlPlane, r.ControlPlane = true, []string{"cp-2"} },
	} {
		r := newRig(t, 2)
		r.fail(0, 0, 1)
		arrange(r, &r.Nodes[0])
		r.expect("create n1 soft")
		r.says(holding, reason)
	}
}

func TestOneBatchHasOneControlPlaneNode(t *testing.T) {
	r := newRig(t, 2)
	r.Nodes[0].ControlPlane, r.Nodes[1].ControlPlane = true, true
	r.fail(0, 0, 1)
	r.expect("create n0 soft")
}
