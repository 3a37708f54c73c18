package detection

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	api "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/workflow/health"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
	"node-orchestrator.dev/orchestrator/test/simulation/internal/fencing"
	"node-orchestrator.dev/orchestrator/test/simulation/internal/world"
)

// This file has the check drive the real remediation workflow, in place of another vendor's.

// patience is how long the operator lets a remediation stand that has ended and not helped.
const patience = 2 * time.Minute

type joined struct {
	*fencing.Fencing
	template *health.Object
	// byCheck is set while the health workflow writes to a remediation.
	byCheck bool
}

// Join adds a check to a world that has its hosts, replicas and fencing, and soon hangs a host. Updates take the same Leases.
func Join(w *world.World, f *fencing.Fencing, leases *world.Table[*coordinationv1.Lease]) {
	ref := fenceTemplate
	ref.Namespace = fencing.Namespace
	d := &detection{
		w: w, checks: world.NewTable[*health.Check](w), made: world.NewTable[*health.Object](w), leases: leases, truth: newTruth(),
		setup: setup{duration: world.Pick(w, time.Second, 10*time.Second), delay: world.Pick(w, 0, 0, 40*time.Second)},
		ours:  &joined{Fencing: f, template: newTemplate(ref.APIVersion, ref.Kind, ref.Name)},
	}
	d.ours.template.SetNamespace(ref.Namespace)
	spec := fieldsOf(new(f.Spec(world.Pick(w, fencing.AgentSplit, fencing.AgentDriver))))
	d.ours.template.Object["spec"] = map[string]any{"template": map[string]any{"spec": spec}}
	w.Nodes.OnWrite(d.nodeWritten)
	f.CRs.OnWrite(d.mirror)
	w.EditPolicy(func(*own.DisruptionPolicySpec) {})
	d.checks.Create(&health.Check{ObjectMeta: metav1.ObjectMeta{Name: "first", Annotations: map[string]string{}}, Spec: api.NodeHealthCheckSpec{
		UnhealthyConditions: []api.UnhealthyCondition{{Type: "Ready", Status: "Unknown", Duration: d.duration.String()}},
		MinHealthy:          new(intstr.FromInt(0)), HealthyDelay: d.delay.String(), RemediationTemplate: &ref,
	}})
	w.Plug(d)
	d.addFaults()
	w.Every(tick, d.clearAway)
	w.Every(tick, d.checkFreed)
	d.later(w.Between(0, time.Minute), func() {
		if host := world.Pick(w, w.Hosts...); host.Running() {
			d.hang(host.Name)
		}
	})
}

func fieldsOf[T any](object *T) map[string]any {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	utilruntime.Must(err)
	return fields
}

// clearAway plays the operator who deletes their own remediations once they have ended,
// and has the check try again where it does not by itself.
func (d *detection) clearAway() {
	for _, cr := range d.ours.CRs.List() {
		record := remediation.RecordOf(cr)
		ended := record != nil && (record.State == machine.Succeeded || record.State == machine.Failed)
		final := ended && (record.State == machine.Succeeded || record.Data.Failure.Reason == machine.ReasonWrongDevice)
		inVain := final && d.downSince(remediation.NodeOf(cr)) != ongoing && d.w.Time().Sub(cr.CreationTimestamp.Time) > patience
		if ended && d.w.APIUp() && (inVain || remediation.CheckOf(cr) == "") {
			d.ours.Delete(informers.Key(cr))
		}
	}
}

// mirror shows a write to the health workflow, which knows remediations only as unstructured objects.
func (d *detection) mirror(before, after *remediation.CR) {
	if before != nil && before.DeletionTimestamp == nil && (after == nil || after.DeletionTimestamp != nil) && !d.ours.byCheck && remediation.CheckOf(before) != "" {
		d.meddled[remediation.NodeOf(before)] = true
	}
	if after == nil {
		d.made.Edit(informers.Key(before), func(o *health.Object) {
			o.SetFinalizers(nil)
			o.SetDeletionTimestamp(new(metav1.NewTime(d.w.Time())))
		})
		return
	}
	shown := &health.Object{Object: fieldsOf(after)}
	shown.SetAPIVersion(fenceTemplate.APIVersion)
	shown.SetKind("FenceAgentsRemediation")
	if !d.made.Create(shown) {
		d.made.Edit(informers.Key(after), func(o *health.Object) {
			shown.SetUID(o.GetUID())
			*o = *shown
		})
	}
}

// The health workflow's writes go to the table that holds the truth.

func (d *detection) create(o *health.Object) {
	if d.ours == nil {
		d.made.Create(o.DeepCopy())
		return
	}
	cr := &remediation.CR{}
	utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, cr))
	d.ours.CRs.Create(cr)
}

func (d *detection) annotate(key string, changes map[string]*string) {
	if d.ours == nil {
		d.made.Edit(key, func(o *health.Object) { o.SetAnnotations(annotated(o.GetAnnotations(), changes)) })
		return
	}
	d.ours.CRs.Edit(key, func(cr *remediation.CR) { cr.Annotations = annotated(cr.Annotations, changes) })
}

func (d *detection) remove(key string) {
	if d.ours == nil {
		d.made.Delete(key)
		return
	}
	d.ours.byCheck = true
	d.ours.CRs.Delete(key)
	d.ours.byCheck = false
}
