package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	healthapi "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/health"
)

// This file finds a check's templates, or the problem that disables it.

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
