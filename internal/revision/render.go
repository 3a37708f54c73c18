package revision

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"node-orchestrator.dev/orchestrator/internal/addon/manifest"
)

// Source is a component of plain manifests, before it is rendered.
type Source struct {
	Name, Package, Profile string
	// Image replaces every SelfImageRef in the files.
	Image, SelfImageRef string
	Files               []File
}

// File is multi-document YAML, with the name that errors give it.
type File struct{ Name, Text string }

// Option changes how sources are rendered.
type Option func(*job)

// WithSubstitutions adds values for ${...}. Later ones win.
func WithSubstitutions(values map[string]string) Option {
	return func(j *job) { maps.Copy(j.values, values) }
}

// WithCollectors adds functions that see each object once it is labelled. They must not change it.
func WithCollectors(collectors ...func(*unstructured.Unstructured)) Option {
	return func(j *job) { j.collectors = append(j.collectors, collectors...) }
}

type job struct {
	values     map[string]string
	collectors []func(*unstructured.Unstructured)
	budget     *manifest.Budget
}

// Render makes a revision of plain manifests. The sources come in install order.
func Render(sources []Source, options ...Option) (*Rendered, error) {
	j := &job{values: map[string]string{}, budget: manifest.NewBudget()}
	for _, option := range options {
		option(j)
	}
	if err := CheckSubstitutions(j.values); err != nil {
		return nil, err
	}
	components := make([]Component, len(sources))
	for i, source := range sources {
		components[i] = Component{Name: source.Name, Package: source.Package, Profile: source.Profile}
		for _, file := range source.Files {
			for first, document := range manifest.Documents(file.Text) {
				if err := j.document(source, first, document, &components[i]); err != nil {
					fault := &manifest.Error{}
					if errors.As(err, &fault) {
						return nil, fmt.Errorf("%s:%d: %s", file.Name, fault.Line, fault.Cause)
					}
					return nil, fmt.Errorf("%s:%d: %w", file.Name, first+max(manifest.Start(document), 0), err)
				}
			}
		}
	}
	return New(components, j.values)
}

func (j *job) document(source Source, first int, document string, into *Component) error {
	document, err := j.substitute(first, document)
	if err != nil {
		return err
	}
	if source.SelfImageRef != "" {
		if strings.Count(document, source.SelfImageRef)*len(source.Image) > manifest.MaxDocument {
			return errGrowth
		}
		document = strings.ReplaceAll(document, source.SelfImageRef, source.Image)
	}
	objects, err := j.budget.Parse(first, document)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if object.GetName() == "" {
			return fmt.Errorf("the %s has no metadata.name", object.GetKind())
		}
		if err := ValidateAdoptExisting(object); err != nil {
			return err
		}
		manifest.Set(object.Object, source.Name, "metadata", "labels", ManagedLabelKey)
		for _, collect := range j.collectors {
			collect(object)
		}
		into.Add(object)
	}
	return nil
}
