package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/internal/phrase"
)

// ReasonNext is the reason of a node that nothing keeps from starting.
const ReasonNext = "Next"

// Verdict is what a plan says of one node that is not up to date.
type Verdict struct {
	*Member
	update.Obstacle
	// Permit is set if the node may start now, with a claim that is judged by Pool.
	Permit *update.Permit
	Pool   *disruption.Pool
}

// Plan lists the nodes that are not under way and not up to date, in the order in which they will go.
type Plan struct {
	Verdicts []Verdict
	// HandOver says that only the leader's own node is left, and that it could go.
	HandOver bool
	// Wake is when time alone changes the plan, or zero.
	Wake time.Time
}

// Plan works out who goes next. objection has the last word on a node that
// could start, and is not asked about any other, since its answers cost requests.
func (f Fleet) Plan(objection func(Member, *disruption.Pool) update.Obstacle) Plan {
	var queue, others []*Member
	var underway []string
	for i := range f.Members {
		switch m := &f.Members[i]; {
		case update.Underway(m.State):
			underway = append(underway, m.Name)
		case m.wants():
			queue = append(queue, m)
		case unsettled(m).Stands():
			others = append(others, m)
		}
	}
	slices.SortStableFunc(queue, f.order)

	p := &planner{Fleet: f, pool: f.Pool(), standstill: f.standstill(), trials: map[string]*trial{}, objection: objection, underway: underway, othersFirst: len(underway) > 0}
	if len(queue) > 0 || len(underway) > 0 {
		p.wakeAt(f.Spec.WindowStart)
	}
	p.wakeAt(f.Spec.WindowEnd)
	p.plan.Verdicts = make([]Verdict, len(queue), len(queue)+len(others))
	for i, m := range queue {
		p.plan.Verdicts[i].Member = m
		p.judge(&p.plan.Verdicts[i])
	}
	for _, m := range others {
		p.plan.Verdicts = append(p.plan.Verdicts, Verdict{Member: m, Obstacle: unsettled(m)})
	}
	return p.plan
}

// order puts first whoever has had the fewest setbacks, then whoever has waited longest. Our own node is last.
func (f Fleet) order(a, b *Member) int {
	last := func(v *Member) int {
		if v.Name == f.OwnNode {
			return 1
		}
		return 0
	}
	queued := func(v *Member) time.Time { return cmp.Or(v.Data.Queued, f.Now) }
	return cmp.Or(last(a)-last(b), a.Data.Setbacks-b.Data.Setbacks, queued(a).Compare(queued(b)))
}

// unsettled says why it is not known that a node is up to date.
func unsettled(m *Member) update.Obstacle {
	switch {
	case m.Undriven.Stands():
		return m.Undriven
	case m.Markers.Resting() && m.AgentError != "":
		return update.Obstacle{Reason: "CheckFailed", Message: fmt.Sprintf("the agent could not look for updates: %.300s", m.AgentError)}
	case m.Markers.Resting():
		return update.Obstacle{}
	case m.Data.Setback.Stands():
		return m.Data.Setback
	}
	return update.Obstacle{Reason: "AwaitingAgent", Message: "the agent has not said yet whether there is an update"}
}

type planner struct {
	Fleet
	plan       Plan
	pool       *disruption.Pool
	standstill update.Obstacle
	trials     map[string]*trial
	objection  func(Member, *disruption.Pool) update.Obstacle
	// underway are the nodes whose update has begun, sorted.
	underway []string
	// started are the nodes that this plan lets start, in addition to the pool's unavailable ones.
	started []string
	// noRoom is what every node in service is told once the budget is full. No later start can add to started.
	noRoom update.Obstacle
	// othersFirst says that some node is under way, or will be.
	othersFirst bool
}

func (p *planner) wakeAt(at time.Time) {
	if at.After(p.Now) && (p.plan.Wake.IsZero() || at.Before(p.plan.Wake)) {
		p.plan.Wake = at
	}
}

func (p *planner) judge(v *Verdict) {
	if v.Obstacle = cmp.Or(p.unfit(v.Member), p.standstill); v.Stands() {
		return
	}
	trial := p.trial(v.Offered)
	if v.Obstacle = cmp.Or(trial.obstacle(v.Member), p.full(v.Name)); v.Stands() {
		return
	}
	pool := *p.pool
	if !trial.passed {
		pool = p.canaryPool(v.Name, trial.vacant)
	}
	if v.Obstacle = p.objection(*v.Member, &pool); v.Stands() {
		return
	}
	if v.Name == p.OwnNode {
		v.Obstacle = update.Obstacle{Reason: "OwnNode", Message: "the leader runs on this node, so it goes last"}
		if p.plan.HandOver = !p.othersFirst; p.plan.HandOver {
			v.Message = "the leader runs on this node; waiting for a standby on another node to take over"
		}
		return
	}
	permit := &update.Permit{Round: p.Record.Data.Round, Canary: !trial.passed}
	if permit.Canary || p.Spec.Canaries == 0 {
		permit.Soak = p.Spec.Soak
	}
	trial.running = append(trial.running, v.Name)
	if p.othersFirst = true; !slices.Contains(p.pool.Unavailable, v.Name) {
		p.started = append(p.started, v.Name)
	}
	v.Obstacle = update.Obstacle{Reason: ReasonNext, Message: "nothing keeps the node from starting"}
	if p.Record.State == Rolling && v.State == update.Waiting {
		v.Permit, v.Pool = permit, &pool
	}
}

// canaryPool lets the ledger count canaries, even if two nodes go by different plans.
// Only nodes that are under way stand in it, so that the claim of one that was cordoned counts too.
func (p *planner) canaryPool(node string, vacant int) disruption.Pool {
	room := p.pool.MaxUnavailable - len(p.pool.Unavailable)
	if _, counted := slices.BinarySearch(p.pool.Unavailable, node); counted {
		room++
	}
	return disruption.Pool{Name: p.pool.Name, MaxUnavailable: len(p.underway) + min(vacant, room), Unavailable: p.underway}
}

// unfit is what is wrong with the node itself.
func (p *planner) unfit(m *Member) update.Obstacle {
	switch barred := p.barred(m.Offered); {
	case m.Fenced:
		return update.Obstacle{Reason: "Remediating", Message: "a remediation exists for the node"}
	case !m.Ready:
		return update.Obstacle{Reason: "NotReady", Message: "the node is not Ready"}
	case m.BootID == "":
		return update.Obstacle{Reason: "NoBootID", Message: "the Node shows no boot ID, so its reboot could not be verified"}
	case barred.Stands():
		return barred
	case m.Data.Retry.Remaining(p.Now) > 0:
		p.wakeAt(m.Data.Retry.At)
		return update.Obstacle{Reason: m.Data.Setback.Reason, Message: m.Data.Setback.Message + "; the node is skipped until " + phrase.Stamp(m.Data.Retry.At)}
	}
	return update.Obstacle{}
}

// full says whether the budget has room for the node. One that is out of service anyway does not count twice.
func (p *planner) full(node string) update.Obstacle {
	used := len(p.pool.Unavailable) + len(p.started)
	_, counted := slices.BinarySearch(p.pool.Unavailable, node)
	switch {
	case counted && used <= p.pool.MaxUnavailable, used < p.pool.MaxUnavailable:
		return update.Obstacle{}
	case counted:
		return p.overBudget(node, used-1)
	case !p.noRoom.Stands():
		p.noRoom = p.overBudget(node, used)
	}
	return p.noRoom
}

func (p *planner) overBudget(node string, used int) update.Obstacle {
	message := fmt.Sprintf("maxUnavailable is %d", p.pool.MaxUnavailable)
	if used > 0 {
		const few = 4
		names := slices.Concat(p.pool.Unavailable[:min(few, len(p.pool.Unavailable))], p.started[:min(few, len(p.started))])
		names = slices.DeleteFunc(names, func(name string) bool { return name == node })
		message += "; down, cordoned or being updated: " + phrase.FewOf(names, 3, used)
	}
	return update.Obstacle{Reason: "MaxUnavailable", Message: message}
}
