// Package revision identifies what an add-on installs by its content, and rebuilds it from a small record.
package revision

import (
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Keys on objects.
const (
	ManagedLabelKey         = "capi-operator.openshift.io/managed-by"
	AdoptExistingAnnotation = "capi-operator.openshift.io/adopt-existing"
	IndexAnnotation         = "capi-operator.openshift.io/revision"
)

// MaxKept bounds an add-on's history.
const MaxKept = 16

var errPending = errors.New("not implemented yet")

// Component is a rendered part of a revision. A KUDO package has one.
type Component struct {
	Name, Package, Profile string
	CRDs, Objects          []*unstructured.Unstructured
}

// Rendered is a revision's content. Treat its objects as read-only.
type Rendered struct {
	Components []Component
	ContentID  string
}

// Objects lists everything in install order.
func (r *Rendered) Objects() []*unstructured.Unstructured { return nil }

// ForInstall names the revision <version>-<first 8 of the ID>-<index>.
func (r *Rendered) ForInstall(version string, index int64) *Installer { return nil }

// Installer is a revision with its place in a history.
type Installer struct {
	*Rendered
	Name  string
	Index int64
}

// Record describes the revision without its manifests.
func (i *Installer) Record() Record { return Record{} }

// Record is what is kept of a revision.
type Record struct {
	Name          string            `json:"name"`
	Index         int64             `json:"revision"`
	ContentID     string            `json:"contentID"`
	Substitutions []Substitution    `json:"manifestSubstitutions,omitempty"`
	Components    []ComponentRecord `json:"components,omitempty"`
}

// Substitution is the value of one ${...} name.
type Substitution struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// ComponentRecord says where a component came from.
type ComponentRecord struct {
	Name    string `json:"name"`
	Package string `json:"package"`
	Profile string `json:"profile,omitempty"`
}

// ApplyConfiguration converts records, without loss, to a list for an unstructured server-side apply.
func ApplyConfiguration(records []Record) ([]any, error) { return nil, errPending }

// Repairable is false for what runs once or is only named by the revision: Jobs, Pipe output and child add-ons.
func Repairable(object *unstructured.Unstructured) bool { return true }

// Prunable is false for Jobs and Pipe output, and unless asked for CRDs, Namespaces, volumes and their claims.
func Prunable(object *unstructured.Unstructured, asked bool) bool { return false }

// Dropped lists the objects of older that newer lacks, in reverse install order. Filter them with Prunable.
func Dropped(older, newer *Rendered) []*unstructured.Unstructured { return nil }

// ForApply returns a copy without AdoptExistingAnnotation, and whether that said "always".
// A positive index is written to IndexAnnotation.
func ForApply(object *unstructured.Unstructured, index int64) (stripped *unstructured.Unstructured, adopt bool) {
	return object, false
}
