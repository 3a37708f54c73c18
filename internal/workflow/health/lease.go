package health

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	machine "node-orchestrator.dev/orchestrator/fsm/health"
	"node-orchestrator.dev/orchestrator/internal/engine"
)

// The medik8s tools take a node's Lease before they disturb it. Ours also
// settles, by compare-and-swap, which of two overlapping checks gets a node.

const leasePrefix = "node-"

func holder(check string) string { return checkKind + "-" + check }

func nodeOfLease(lease *coordinationv1.Lease) (string, bool) {
	return strings.CutPrefix(lease.Name, leasePrefix)
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

func leaseFacts(lease *coordinationv1.Lease, check string) machine.Lease {
	l := machine.Lease{Holder: holderOf(lease), Ours: holderOf(lease) == holder(check)}
	if spec := lease.Spec; spec.RenewTime != nil && spec.LeaseDurationSeconds != nil {
		l.Renewed, l.Expires = spec.RenewTime.Time, spec.RenewTime.Add(time.Duration(*spec.LeaseDurationSeconds)*time.Second)
	}
	return l
}

func (s *subject) leases() map[string]machine.Lease {
	leases := map[string]machine.Lease{}
	for _, lease := range s.Caches.Leases() {
		if node, isNodes := nodeOfLease(lease); isNodes {
			leases[node] = leaseFacts(lease, s.check.Name)
		}
	}
	return leases
}

// leaseTaken is the error of a Lease that another tool holds.
type leaseTaken struct{ holder string }

func (l leaseTaken) Error() string { return fmt.Sprintf("the node's Lease is held by %s", l.holder) }

// holdLease takes or renews a node's Lease.
func (w *Workflow) holdLease(ctx context.Context, check string, want machine.Renewal) error {
	name := leasePrefix + want.Node
	// Mostly there is none, and its creation is a compare-and-swap that needs no read.
	if !slices.ContainsFunc(w.Caches.Leases(), func(l *coordinationv1.Lease) bool { return l.Name == name }) {
		if err := w.writeLease(ctx, check, want, nil); !errors.Is(err, engine.ErrStale) {
			return err
		}
	}
	lease, err := w.API.GetLease(ctx, name)
	if err != nil {
		return err
	}
	return w.writeLease(ctx, check, want, lease)
}

// writeLease replaces lease, which is nil if there is none.
func (w *Workflow) writeLease(ctx context.Context, check string, want machine.Renewal, lease *coordinationv1.Lease) error {
	now := metav1.NewMicroTime(w.Now())
	if lease == nil {
		lease = &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: leasePrefix + want.Node, OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "v1", Kind: "Node", Name: want.Node, UID: types.UID(want.UID)},
			}},
			Spec: coordinationv1.LeaseSpec{AcquireTime: &now, LeaseTransitions: new(int32(0))},
		}
	} else if held := leaseFacts(lease, check); held.Taken(now.Time) {
		return leaseTaken{held.Holder}
	} else if !held.Ours {
		transitions := int32(1)
		if lease.Spec.LeaseTransitions != nil {
			transitions += *lease.Spec.LeaseTransitions
		}
		lease.Spec.AcquireTime, lease.Spec.LeaseTransitions = &now, &transitions
	}
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = new(holder(check)), &now
	lease.Spec.LeaseDurationSeconds = new(int32(min(want.Duration.Abs().Seconds(), math.MaxInt32)))
	return w.API.PutLease(ctx, lease)
}

// releaseLease deletes a node's Lease, unless somebody else holds it.
func (w *Workflow) releaseLease(ctx context.Context, check, node string) error {
	lease, err := w.API.GetLease(ctx, leasePrefix+node)
	if lease == nil || holderOf(lease) != holder(check) {
		return err
	}
	return w.API.DeleteLease(ctx, lease)
}
