package disruption

import (
	"fmt"
	"strconv"

	"node-orchestrator.dev/orchestrator/internal/phrase"
)

const approvalAnnotation = "node-orchestrator.dev/approve-quorum-risk"

// Judge returns nil if r may be granted beside the claims in held, which is
// keyed by node. A fencing claim that the same UID already holds passes
// everything but a pause. An update is judged afresh, without its own claim.
// A grant replaces whatever claim the node had.
func Judge(held map[string]Claim, r Request, p Policy, f Fleet) *Refusal {
	c := r.Claim
	if pause := p.of(c.Kind).Pause; pause != nil {
		return paused(c.Kind, *pause)
	}
	other, taken := held[c.Node]
	switch {
	case !taken:
	case other.UID == c.UID && c.Kind != Updates:
		return nil
	case other.UID == c.UID:
	case !c.Outranks(other):
		return refuse(ReasonNodeClaimed, "waiting for %s to release its %s claim on node %s",
			other.Holder, other.Kind, c.Node)
	case other.Shielded(c.Since):
		return refuse(ReasonNodeRebooting, "node %s is rebooting for an update, and is not fenced before %s", c.Node, phrase.Stamp(other.Shield))
	}
	if f.isControlPlane(c) {
		if refusal := guardQuorum(held, r, f); refusal != nil {
			return refusal
		}
	}
	if refusal := checkBudgets(held, c, p, f); refusal != nil || c.Kind != Updates {
		return refusal
	}
	if refusal := checkPool(held, r); refusal != nil || other.Shielded(c.Since) {
		return refusal // A reboot that has been ordered cannot wait for an add-on.
	}
	return checkHolds(f.Holds, c.Since)
}

func refuse(reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (p Policy) of(kind Kind) KindPolicy {
	switch kind {
	case Fencing:
		return p.Fencing
	case Updates:
		return p.Updates
	}
	return KindPolicy{}
}

func paused(kind Kind, pause Pause) *Refusal {
	message := "the DisruptionPolicy pauses " + string(kind)
	if pause.By != "" {
		message += " (by " + pause.By + ")"
	}
	if pause.Reason != "" {
		message += ": " + pause.Reason
	}
	return &Refusal{Reason: ReasonPaused, Message: message}
}

// isControlPlane believes either source, since a node's role may have changed
// since it was claimed and the fleet comes from a cache.
func (f Fleet) isControlPlane(c Claim) bool {
	_, listed := f.ControlPlane[c.Node]
	return listed || c.ControlPlane
}

func guardQuorum(held map[string]Claim, r Request, f Fleet) *Refusal {
	var busy Claim
	for _, other := range held {
		switch {
		case other.Node == r.Claim.Node, !f.isControlPlane(other):
		case r.Claim.Outranks(other) && !other.Shielded(r.Claim.Since): // it must ask again before it reboots
		case busy.Node == "" || other.Node < busy.Node:
			busy = other
		}
	}
	if r.Claim.Outranks(busy) {
		return refuse(reasonControlPlaneBusy,
			"one control-plane node at a time: node %s is rebooting for an update, until %s at the latest", busy.Node, phrase.Stamp(busy.Shield))
	}
	if busy.Node != "" {
		return refuse(reasonControlPlaneBusy,
			"one control-plane node at a time: waiting for %s to release its %s claim on node %s",
			busy.Holder, busy.Kind, busy.Node)
	}
	// No other control-plane node is being disrupted, so Ready is enough.
	total, ready := 1, 0
	for name, isReady := range f.ControlPlane {
		if name == r.Claim.Node {
			continue
		}
		total++
		if isReady {
			ready++
		}
	}
	if needed := total/2 + 1; ready < needed && !r.QuorumApproved {
		return refuse(ReasonQuorumAtRisk,
			"without %s the control plane has %d of %d nodes Ready and a majority is %d; to go ahead anyway, set the annotation %s",
			r.Claim.Node, ready, total, needed, approvalAnnotation)
	}
	return nil
}

// budget is one limit as it applies to one request.
type budget struct {
	limit             *Limit
	field             string
	ownKind, inDomain bool
}

func checkBudgets(held map[string]Claim, c Claim, p Policy, f Fleet) *Refusal {
	own := p.of(c.Kind)
	// Cluster budgets come first: a full one stays full while domains fill and
	// drain beneath it, so the waiters' messages change least this way.
	for _, b := range [...]budget{
		{limit: p.MaxDisrupted, field: "maxDisrupted"},
		{limit: own.MaxConcurrent, field: "maxConcurrent", ownKind: true},
		{limit: p.MaxDisruptedPerDomain, field: "maxDisruptedPerDomain", inDomain: true},
		{limit: own.MaxConcurrentPerDomain, field: "maxConcurrentPerDomain", ownKind: true, inDomain: true},
	} {
		if b.limit == nil {
			continue
		}
		size := f.Nodes
		if b.inDomain {
			size = f.DomainSize[c.Domain]
		}
		if allowed := b.limit.of(size); b.spent(held, c, allowed) {
			return b.refusal(c, allowed)
		}
	}
	return nil
}

func (l Limit) of(nodes int) int {
	if !l.Percent {
		return l.Value
	}
	// The requested node exists even if the cache has not counted it yet.
	return (l.Value*max(nodes, 1) + 99) / 100
}

func (b budget) spent(held map[string]Claim, c Claim, allowed int) bool {
	if len(held) < allowed {
		return false
	}
	used := 0
	for _, other := range held {
		switch {
		case other.Node == c.Node:
		case b.inDomain && other.Domain != c.Domain:
		case b.ownKind && other.Kind != c.Kind:
		case c.Outranks(other): // updates never starve fencing
		default:
			used++
		}
	}
	return used >= allowed
}

func (b budget) refusal(c Claim, allowed int) *Refusal {
	reason, where := ReasonBudgetExhausted, "the cluster"
	if b.inDomain {
		reason, where = reasonDomainBudgetExhausted, "domain "+c.Domain
		if c.Domain == "" {
			where = "the nodes without a domain"
		}
	}
	field := b.field
	if b.ownKind {
		field = string(c.Kind) + "." + field
	}
	value := strconv.Itoa(allowed)
	if b.limit.Percent {
		value = fmt.Sprintf("%d%%, which is %d", b.limit.Value, allowed)
	}
	return refuse(reason, "waiting for room in the budget of %s: the DisruptionPolicy's %s is %s", where, field, value)
}
