package render

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"node-orchestrator.dev/orchestrator/internal/addon/pack"
	"node-orchestrator.dev/orchestrator/internal/revision"
)

var errPending = errors.New("not implemented yet")

// Renderer renders one add-on. It is cheap to make and safe for concurrent use.
type Renderer struct{}

// New checks the instance's name, parameters and placement against the package.
func New(pkg *pack.Package, instance Instance) (*Renderer, error) { return nil, errPending }

// NeedsSeed reports whether a template of the package calls a random function.
func NeedsSeed(pkg *pack.Package) bool { return false }

// Task renders one task. run, unless empty, becomes the objects' RunAnnotation.
func (r *Renderer) Task(ctx context.Context, at Position, run string) (*Task, error) {
	return nil, errPending
}

// Plan renders every task of a plan in order. Call it before a run, so that a bad template applies nothing.
func (r *Renderer) Plan(ctx context.Context, plan, run string) ([]*Task, error) {
	return nil, errPending
}

// Revision renders what the deploy plan leaves standing. The objects lack the owner and the
// plan, phase, step and run annotations; Own puts the owner back before a repair.
func (r *Renderer) Revision(ctx context.Context) (*revision.Rendered, error) { return nil, errPending }

// Rebuild renders a recorded revision, and fails unless its components and ID are the recorded ones.
func (r *Renderer) Rebuild(ctx context.Context, record revision.Record) (*revision.Installer, error) {
	return nil, errPending
}

// Own gives an object in the add-on's namespace the instance's Owner.
func (r *Renderer) Own(object *unstructured.Unstructured) {}

// Namespace renders the package's namespaceManifest, or a bare Namespace if it has none.
func (r *Renderer) Namespace(ctx context.Context) (*unstructured.Unstructured, error) {
	return nil, errPending
}

// Store returns the Secret or ConfigMap that holds the file's content.
func (f PipeFile) Store(content []byte) (*unstructured.Unstructured, error) { return nil, errPending }
