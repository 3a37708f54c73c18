package check

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	addon "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	health "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	update "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/deploy"
)

// The kinds that others refer to.
const (
	TemplateKind = "FenceAgentsRemediationTemplate"
	HealthKind   = "NodeHealthCheck"
	packageKind  = "AddonPackage"
)

// kind is one that we serve, with the rules that its schema cannot hold.
type kind struct {
	apiVersion, name string
	namespaced       bool
	rules            func(*judge, *Object)
}

func kinds() []kind {
	return []kind{
		{fencing.GroupVersion.String(), "FenceAgentsRemediation", true, typed((*judge).remediation)},
		{fencing.GroupVersion.String(), TemplateKind, true, typed((*judge).template)},
		{health.GroupVersion.String(), HealthKind, false, typed((*judge).healthCheck)},
		{own.GroupVersion.String(), "DisruptionPolicy", false, typed((*judge).disruptionPolicy)},
		{update.GroupVersion.String(), "NodeUpdatePolicy", false, typed((*judge).updatePolicy)},
		{addon.GroupVersion.String(), "Addon", true, typed((*judge).addon)},
		{addon.GroupVersion.String(), packageKind, true, typed((*judge).addonPackage)},
	}
}

func typed[T any](rules func(*judge, *Object, *T)) func(*judge, *Object) {
	return func(j *judge, o *Object) {
		object, err := as[T](o)
		if err == nil {
			rules(j, o, object)
		} else if !o.invalid {
			j.at(Error, o, path{"spec"}, "the orchestrator cannot decode the object: "+err.Error(), "give that field a value of its type")
		}
	}
}

// kindOf returns our kind of that name, or else the one that was probably meant.
func kindOf(apiVersion, name string) (k kind, exact, near bool) {
	all, names := kinds(), []string{}
	for _, k := range all {
		if k.apiVersion == apiVersion && k.name == name {
			return k, true, false
		}
		names = append(names, k.name)
	}
	group, _, _ := strings.Cut(strings.ToLower(apiVersion), "/")
	inOurGroup := slices.ContainsFunc(all, func(k kind) bool { return strings.HasPrefix(k.apiVersion, group+"/") })
	best, distance := nearest(name, names)
	k = all[slices.Index(names, best)]
	// Other projects have kinds named Addon, in groups of their own.
	_, groupDistance := nearest(group, []string{strings.Split(k.apiVersion, "/")[0]})
	related := groupDistance <= 3 || strings.Contains(group, "medik8s") || !strings.Contains(group, ".")
	distinctive := k.name == name && k.apiVersion != own.GroupVersion.String()
	return k, false, inOurGroup && !strings.HasSuffix(name, "List") || distance <= 2 && (related || distinctive)
}

// misspelt reports the wrong one of a kind and an apiVersion, which lie under at.
func (f *findings) misspelt(o *Object, at path, apiVersion, name string, meant kind) {
	if name != meant.name {
		f.at(Error, o, at.to("kind"), fmt.Sprintf("there is no kind %q in %s", clip(name), clip(apiVersion)), "the nearest is "+meant.name+", in "+meant.apiVersion)
	} else {
		f.at(Error, o, at.to("apiVersion"), fmt.Sprintf("%s is not served as %q", name, clip(apiVersion)), "write "+meant.apiVersion)
	}
}

// nearest returns the first of the names that is most like word, whatever the case.
func nearest(word string, names []string) (best string, distance int) {
	distance = 1 << 10
	for _, name := range names {
		if d := levenshtein.ComputeDistance(strings.ToLower(clip(word)), strings.ToLower(name)); d < distance {
			best, distance = name, d
		}
	}
	return best, distance
}

// definition is a CRD's schema, in the forms that the API server's validators take.
type definition struct {
	structural *schema.Structural
	values     validation.SchemaValidator
	// rules is lazy, since compiling CEL is most of a short check's time.
	rules func() *cel.Validator
}

// definitions are keyed by kind.
var definitions = sync.OnceValues(func() (map[string]definition, error) {
	files, err := fs.Glob(deploy.CRDs(), "crds/*.yaml")
	all := map[string]definition{}
	for _, file := range files {
		var crd apiextensionsv1.CustomResourceDefinition
		text, readErr := fs.ReadFile(deploy.CRDs(), file)
		if err := errors.Join(readErr, yaml.Unmarshal(text, &crd)); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		var d definition
		var props apiextensions.JSONSchemaProps
		var errs [3]error
		errs[0] = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &props, nil)
		d.structural, errs[1] = schema.NewStructural(&props)
		d.values, _, errs[2] = validation.NewSchemaValidator(&props)
		if err := errors.Join(errs[:]...); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		d.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(d.structural, true, celconfig.PerCallLimit) })
		all[crd.Spec.Names.Kind] = d
	}
	return all, err
})
