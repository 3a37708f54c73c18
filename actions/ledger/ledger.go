// Package ledger keeps every disruption claim and the leader's epoch in one
// document, changed by compare-and-swap, so that a budget holds even while two
// processes believe that they lead. The add-on process keeps its holds in the
// same document, under an epoch of its own.
//
// It starts no goroutine and reads no clock. Calls that arrive during a write
// share the next one.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
)

var (
	// ErrDeposed means that another leader has taken the ledger. It is
	// permanent: a new term opens a new Ledger.
	ErrDeposed = errors.New("another leader has taken over the ledger")
	// ErrClaimed means that Restore found the node held by another UID.
	ErrClaimed = errors.New("the node has another holder")
)

// Options configures Open. Backend, Owner, Rules and Rebuild are required.
type Options struct {
	Backend Backend
	// Owner is this replica's identity.
	Owner string
	// Rules is called for every judgement, so it should read only caches.
	Rules func() (disruption.Policy, disruption.Fleet)
	// ReadPolicy reads the policy live, and ReadQuorums the fleet's ControlPlane
	// and Etcd. Every grant rests on them. Leave them nil only if Rules cannot be outdated.
	ReadPolicy  func(context.Context) (disruption.Policy, error)
	ReadQuorums func(context.Context) (disruption.Fleet, error)
	// Rebuild reads the records live, and returns the claims of disruptions
	// under way and the highest epoch that any record bears.
	Rebuild func(ctx context.Context) (claims []disruption.Claim, highestEpoch uint64, err error)
	// MinEpoch is the highest epoch seen in cached records. The new epoch is
	// above it even if the ledger was rolled back.
	MinEpoch uint64
	// Leading is asked before each write, and an error prevents the write.
	Leading func() error
	// OnChange is called, with no lock held, after claims were released,
	// displaced or recovered from the records or began to yield, after a shield or
	// the holds ended or changed, and after a live read has corrected Rules.
	OnChange func()
	Log      *slog.Logger
}

// Ledger is one leader's handle on the claims. It is safe for concurrent use.
type Ledger struct {
	opts    Options
	epoch   uint64
	view    atomic.Pointer[view]
	deposed atomic.Pointer[error]
	// addons is the other writer's part, as last read or written.
	addons atomic.Pointer[addonPart]

	policy  reader[disruption.Policy]
	quorums reader[disruption.Fleet]

	mu    sync.Mutex // guards the next four fields
	queue []*call
	// sound is the last version that is known to need no repair.
	sound string
	// tended and polled are when Tend last ran, and last read the document.
	tended, polled time.Time

	// turn is held by the caller that writes, and guards the fields below.
	turn    chan struct{}
	version string
	// sent and confirmed are the serials of the last write that was attempted
	// and the last that is known to have been stored.
	sent, confirmed uint64
	// stored are the claims of the confirmed write.
	stored map[string]disruption.Claim
	// damaged is set from the discovery of damage until the repair is written.
	damaged bool
}

// Epoch is the epoch that Open established.
func (l *Ledger) Epoch() uint64 { return l.epoch }

// Check says, from memory, whether Acquire would refuse r.
func (l *Ledger) Check(r disruption.Request) *disruption.Refusal {
	policy, fleet := l.rules()
	return disruption.Judge(l.view.Load().held, r, policy, fleet)
}

// Claims lists the claims from memory, sorted by node. It includes those whose
// write had an uncertain outcome, so that they get released.
func (l *Ledger) Claims() []disruption.Claim { return slices.Clone(l.view.Load().all) }

// HeldBy is Claims for one holder.
func (l *Ledger) HeldBy(kind disruption.Kind, holder string) []disruption.Claim {
	return slices.Clone(l.view.Load().byHolder[holderID{kind, holder}])
}

// Acquire returns nil, nil once the claim is durably held. What Check allows is
// judged again by a live read, which Check goes by from then on. A refusal, or a
// claim that is certainly held already, costs no write. After an error the
// claim must not be relied on, and the next attempt is judged afresh.
//
// A grant to fencing displaces an update's claim, or one that yields. A grant to
// the holder sets its claim's Shield and Yields, also back to zero.
func (l *Ledger) Acquire(ctx context.Context, r disruption.Request) (*disruption.Refusal, error) {
	if err := l.admit(r.Claim); err != nil {
		return nil, err
	}
	if r.Pool != nil {
		r.Claim.Pool = r.Pool.Name
	}
	if refusal := l.Check(r); refusal != nil {
		return refusal, nil
	}
	result := l.submit(ctx, acquire, r)
	return result.refusal, result.err
}

// Restore records the claim of a disruption that is already under way,
// whatever the budgets and pauses say. Another holder stays unless c Displaces
// it, and Restore then returns ErrClaimed. It sets the Shield and Yields of a held
// claim. A claim that is certainly held as it is costs no write.
func (l *Ledger) Restore(ctx context.Context, c disruption.Claim) error {
	if err := l.admit(c); err != nil || l.view.Load().certainlyHolds(c) {
		return err
	}
	return l.submit(ctx, restore, disruption.Request{Claim: c}).err
}

// Release drops uid's claim on node. A claim that is certainly not held costs
// no write.
func (l *Ledger) Release(ctx context.Context, node, uid string) error {
	if err := l.checkDeposed(); err != nil || !l.view.Load().mayHold(claimID{node, uid}) {
		return err
	}
	return l.submit(ctx, release, disruption.Request{Claim: disruption.Claim{Node: node, UID: uid}}).err
}

func (l *Ledger) admit(c disruption.Claim) error {
	if err := l.checkDeposed(); err != nil {
		return err
	}
	return validate(c)
}

func (l *Ledger) checkDeposed() error {
	if err := l.deposed.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *Ledger) depose(cause error) error {
	err := fmt.Errorf("%w: %w", ErrDeposed, cause)
	l.deposed.Store(&err)
	return err
}
