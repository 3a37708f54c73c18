package health

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	healthapi "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/health"
	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/internal/takeover/request"
)

// This file knows the form of templates and of the remediations made from them.

const checkKind = "NodeHealthCheck"

// The reasons for which a check is disabled.
const (
	reasonNotFound    = "RemediationTemplateNotFound"
	reasonInvalid     = "RemediationTemplateInvalid"
	reasonInvalidSpec = "InvalidSpec"
)

// problem is an error that disables a check.
type problem machine.Obstacle

func (p *problem) Error() string { return p.Message }

func disable(reason, format string, args ...any) error {
	return &problem{reason, fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))}
}

func kindOf(t machine.Template) Kind { return Kind{t.APIVersion, t.Kind} }

// objects is Caches.Objects, with a kind that is not served as a problem.
func (w *Workflow) objects(ctx context.Context, kind Kind) ([]*Object, bool, error) {
	objects, namespaced, err := w.Caches.Objects(ctx, kind)
	if unserved := (*Unserved)(nil); errors.As(err, &unserved) {
		err = disable(reasonNotFound, "%s", unserved.Why)
	}
	return objects, namespaced, err
}

// template finds and checks a template.
func (w *Workflow) template(ctx context.Context, t machine.Template) (*Object, error) {
	kind := t.Kind + templateSuffix
	all, namespaced, err := w.objects(ctx, Kind{t.APIVersion, kind})
	if err != nil {
		return nil, err
	}
	if namespaced && t.Namespace == "" {
		return nil, disable(reasonNotFound, "the reference to %s %s needs a namespace", kind, t.Name)
	}
	i := slices.IndexFunc(all, func(o *Object) bool { return o.GetName() == t.Name && (!namespaced || o.GetNamespace() == t.Namespace) })
	if i < 0 {
		return nil, disable(reasonNotFound, "%s %s does not exist", kind, strings.TrimPrefix(t.Namespace+"/"+t.Name, "/"))
	}
	inner, _, _ := unstructured.NestedFieldNoCopy(all[i].Object, "spec", "template")
	fields, isObject := inner.(map[string]any)
	switch _, specIsObject := fields["spec"].(map[string]any); {
	case !isObject:
		return nil, disable(reasonInvalid, "%s %s has no spec.template", kind, t.Name)
	case fields["spec"] != nil && !specIsObject:
		return nil, disable(reasonInvalid, "spec.template.spec of %s %s is not an object", kind, t.Name)
	case t.Kind == "Metal3Remediation" && t.Namespace != "openshift-machine-api":
		return nil, disable(reasonInvalid, "%s %s must be in the namespace openshift-machine-api", kind, t.Name)
	}
	return all[i], nil
}

// validate returns the check's spec, or the problem with it or with one of its templates.
func (w *Workflow) validate(ctx context.Context, check *Check) (spec, error) {
	s, err := parse(check.Spec)
	if err != nil {
		return s, disable(reasonInvalidSpec, "%v", err)
	}
	for _, ref := range references(check.Spec) {
		if ref.APIVersion == "" || ref.Kind == "" || ref.Name == "" {
			return s, disable(reasonNotFound, "the reference to a template needs an apiVersion, a kind and a name")
		}
		if !strings.HasSuffix(ref.Kind, templateSuffix) {
			return s, disable(reasonInvalid, "%s is no kind of template: its name must end in %s", ref.Kind, templateSuffix)
		}
	}
	for _, stage := range s.Stages {
		t := stage.Template
		template, err := w.template(ctx, t)
		if err != nil {
			return s, err
		}
		twice := slices.ContainsFunc(s.Stages, func(o machine.Stage) bool { return o.Template.Kind == t.Kind && o.Template != t })
		if twice && !allowsSeveral(template) {
			return s, disable(reasonInvalid, "%s %s needs the annotation %s, since another step has the same kind",
				template.GetKind(), t.Name, healthapi.MultipleTemplatesAnnotation)
		}
		if _, _, err := w.objects(ctx, kindOf(t)); err != nil {
			return s, err
		}
	}
	return s, nil
}

func allowsSeveral(template *Object) bool {
	_, found := template.GetAnnotations()[healthapi.MultipleTemplatesAnnotation]
	return found
}

// suffixedName looks like a generated name, but is the same at every try, so
// that a lost reply or a second leader cannot make a second remediation.
func suffixedName(node, template string) string {
	sum := sha256.Sum256([]byte(node + "/" + template))
	return fmt.Sprintf("%s-%.8x", strings.TrimRight(node[:min(len(node), 54)], "."), sum[:4])
}

// build makes a node's remediation from a template.
func build(check *Check, template *Object, node *corev1.Node) *Object {
	// A template without an inner spec gives an empty one.
	spec, _, _ := unstructured.NestedMap(template.Object, "spec", "template", "spec")
	if spec == nil {
		spec = map[string]any{}
	}
	o := &Object{Object: map[string]any{"spec": spec}}
	o.SetAPIVersion(template.GetAPIVersion())
	o.SetKind(strings.TrimSuffix(template.GetKind(), templateSuffix))
	o.SetNamespace(template.GetNamespace())
	if o.SetName(node.Name); allowsSeveral(template) {
		o.SetName(suffixedName(node.Name, template.GetName()))
		o.SetGenerateName(node.Name[:min(len(node.Name), 252)] + "-")
	}
	o.SetAnnotations(map[string]string{fencing.NodeNameAnnotation: node.Name, healthapi.TemplateNameAnnotation: template.GetName()})
	labels := map[string]string{"app.kubernetes.io/part-of": "node-healthcheck-controller"}
	if kube.ControlPlane(node) {
		labels[healthapi.ControlPlaneLabel] = ""
	}
	o.SetLabels(labels)
	o.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: healthapi.GroupVersion.String(), Kind: checkKind, Name: check.Name, UID: check.UID, Controller: new(false),
	}})
	return o
}

func annotation(o *Object, key string) (value string, found bool) {
	value, found, _ = unstructured.NestedString(o.Object, "metadata", "annotations", key)
	return value, found
}

func nodeOf(o *Object) string {
	name, _ := annotation(o, fencing.NodeNameAnnotation)
	return cmp.Or(name, o.GetName())
}

// ownerOf names the check that owns a remediation. As in NHC the UID does not
// matter, so a check that is restored from a backup keeps its remediations.
func ownerOf(o *Object) string {
	for _, ref := range o.GetOwnerReferences() {
		if ref.Kind == checkKind && ref.APIVersion == healthapi.GroupVersion.String() {
			return ref.Name
		}
	}
	return ""
}

// Describe reads what the machine needs to know of a remediation, less its template's name if it does not bear that.
func Describe(o *Object) machine.Remediation {
	r := machine.Remediation{
		Template: machine.Template{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace()},
		Name:     o.GetName(), UID: string(o.GetUID()), Created: o.GetCreationTimestamp().Time, Terminating: o.GetDeletionTimestamp() != nil,
	}
	r.Template.Name, _ = annotation(o, healthapi.TemplateNameAnnotation)
	_, r.Flagged = annotation(o, healthapi.OldRemediationAnnotation)
	annotations := o.GetAnnotations()
	r.Aborted, r.Retry = request.On(annotations, own.AbortAnnotation), request.On(annotations, own.RetryAnnotation)
	// A time that does not parse counts as none.
	since, _ := annotation(o, healthapi.HealthyDelayAnnotation)
	r.HealthySince, _ = time.Parse(time.RFC3339, since)
	var at string
	at, r.Interrupted = annotation(o, fencing.TimedOutAnnotation)
	r.TimedOut, _ = time.Parse(time.RFC3339, at)

	field, _, _ := unstructured.NestedFieldNoCopy(o.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, item := range conditions {
		switch c, _ := item.(map[string]any); c["type"] {
		case fencing.ConditionSucceeded:
			r.Succeeded, r.Failed = c["status"] == "True", c["status"] == "False"
		case "PermanentNodeDeletionExpected":
			r.ExpectsDeletion = c["status"] == "True"
		}
	}
	return r
}

// remediationKinds lists the kinds of which a check may have remediations.
func remediationKinds(check *Check, more []machine.Template) (kinds []Kind) {
	add := func(kind Kind) {
		if kind.APIVersion != "" && kind.Name != "" && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	for _, ref := range references(check.Spec) {
		// Without the suffix it could be any kind at all, such as Secret, which must not be cached.
		if strings.HasSuffix(ref.Kind, templateSuffix) {
			add(kindOf(templateOf(ref)))
		}
	}
	for _, node := range check.Status.UnhealthyNodes {
		for _, r := range node.Remediations {
			add(Kind{r.Resource.APIVersion, r.Resource.Kind})
		}
	}
	for _, t := range more {
		add(kindOf(t))
	}
	return kinds
}

// KindsOf lists the kinds of template and remediation that a check uses.
func KindsOf(check *Check) []Kind {
	var recorded []machine.Template
	if record := RecordOf(check); record != nil {
		recorded = record.Data.Templates
	}
	kinds := remediationKinds(check, recorded)
	for _, ref := range references(check.Spec) {
		kinds = append(kinds, Kind{ref.APIVersion, ref.Kind})
	}
	return kinds
}
