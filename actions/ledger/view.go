package ledger

import (
	"cmp"
	"maps"
	"slices"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
)

// view is what this leader knows. It is never changed once published, so
// readers need no lock.
//
// Every write stores exactly the held claims. One successful write therefore
// settles all earlier doubts, and no lost reply has to be investigated.
type view struct {
	// held are the claims that somebody may rely on, by node.
	held map[string]disruption.Claim
	// unsaved are the held nodes whose claims may be missing from the store.
	unsaved map[string]bool
	// doubtful are claims that nobody relies on but that may be in the store:
	// grants and releases whose write has not been confirmed.
	doubtful map[claimID]disruption.Claim

	all      []disruption.Claim
	byHolder map[holderID][]disruption.Claim
}

type claimID struct{ node, uid string }

type holderID struct {
	kind   disruption.Kind
	holder string
}

func idOf(c disruption.Claim) claimID { return claimID{c.Node, c.UID} }

func settled(held map[string]disruption.Claim) *view {
	return &view{held: held, unsaved: map[string]bool{}, doubtful: map[claimID]disruption.Claim{}}
}

func (v *view) draft() *view {
	return &view{held: maps.Clone(v.held), unsaved: maps.Clone(v.unsaved), doubtful: maps.Clone(v.doubtful)}
}

// indexed finishes a draft for publication.
func (v *view) indexed() *view {
	v.all = slices.AppendSeq(slices.Collect(maps.Values(v.held)), maps.Values(v.doubtful))
	slices.SortFunc(v.all, byNode)
	v.byHolder = make(map[holderID][]disruption.Claim, len(v.all))
	for _, c := range v.all {
		id := holderID{c.Kind, c.Holder}
		v.byHolder[id] = append(v.byHolder[id], c)
	}
	return v
}

// adopt holds a claim at once, whether or not it can be written.
func (v *view) adopt(c disruption.Claim) {
	v.held[c.Node], v.unsaved[c.Node] = c, true
	delete(v.doubtful, idOf(c))
}

func (v *view) holds(id claimID) bool {
	c, ok := v.held[id.node]
	return ok && c.UID == id.uid
}

// certainlyHolds reports whether storing c would change nothing.
func (v *view) certainlyHolds(c disruption.Claim) bool {
	held := v.held[c.Node]
	return held.UID == c.UID && !v.unsaved[c.Node] && same(held, renewed(held, c))
}

// renewed is a held claim after its holder has asked for it again.
func renewed(held, asked disruption.Claim) disruption.Claim {
	held.Shield, held.Yields, held.Pool = asked.Shield, asked.Yields, cmp.Or(asked.Pool, held.Pool)
	return held
}

func same(a, b disruption.Claim) bool {
	times := a.Since.Equal(b.Since) && a.Shield.Equal(b.Shield)
	a.Since, a.Shield = b.Since, b.Shield
	return times && a == b
}

func (v *view) mayHold(id claimID) bool {
	_, doubtful := v.doubtful[id]
	return doubtful || v.holds(id)
}

func byNode(a, b disruption.Claim) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.UID, b.UID))
}

func sorted(held map[string]disruption.Claim) []disruption.Claim {
	return slices.SortedFunc(maps.Values(held), byNode)
}
