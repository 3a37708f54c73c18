package check

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"node-orchestrator.dev/orchestrator/internal/kube"
)

// maxAdmissionReads keeps a template with a Secret for each of 5,000 nodes within a webhook's time.
const maxAdmissionReads = 50

// Admission judges objects on their way into the cluster that the orchestrator runs in.
type Admission struct {
	Checker
	Clients *kube.Clients
	// Namespace is the orchestrator's own.
	Namespace string
	// Nodes returns an error while they are not known.
	Nodes func() ([]*corev1.Node, error)
}

// Review returns the errors and warnings of an object that has passed its schema.
// What is missing may be applied next, and what could not be found out is no fault.
// old is nil on creation. An error that it has too becomes a warning, so that a
// faulty object can still be paused, or mended a field at a time.
func (a Admission) Review(ctx context.Context, object, old *Object) []Finding {
	w := &cluster{clients: a.Clients, reads: maxAdmissionReads, namespace: a.Namespace, cachedNodes: a.Nodes}
	review := func(o *Object) []Finding {
		j := &judge{Checker: a.Checker, ctx: ctx, world: w, missing: Warning, admitting: true}
		j.judge(o)
		return slices.DeleteFunc(j.all, func(f Finding) bool { return f.Severity == Note })
	}
	found := review(object)
	if old == nil || !slices.ContainsFunc(found, func(f Finding) bool { return f.Severity == Error }) {
		return found
	}
	before := map[Finding]bool{}
	for _, f := range review(old) {
		before[f] = true
	}
	for i, f := range found {
		if before[f] || ctx.Err() != nil {
			found[i].Severity = Warning
		}
	}
	return found
}
