package pack

import "errors"

var errPending = errors.New("not implemented yet")

// Read gathers the package in a folder, a tarball or a single manifest file.
func Read(path string) (Files, error) { return nil, errPending }

// Load parses and checks the files of a package, as an AddonPackage holds them.
func Load(files Files) (*Package, error) { return nil, errPending }

// Parameter is an entry of params.yaml.
type Parameter struct {
	Name, Type, Trigger, Description string
	Default                          *string
	Required, Immutable              bool
	Enum                             []string
}

// Resolve checks the supplied values and returns the text of every parameter, defaults included.
// Every error names its parameter, and none holds a value.
func (p *Package) Resolve(supplied map[string]string) (map[string]string, error) {
	return nil, errPending
}

// Freeze returns supplied plus the value of each immutable parameter that it leaves out:
// the one in earlier (what Freeze returned last time; nil at creation), else the default.
func (p *Package) Freeze(supplied, earlier map[string]string) map[string]string { return supplied }

// SelectPlan names the plan that takes an add-on from one package and its supplied
// parameters to another. from is nil at creation. The name is empty if nothing changed.
// It refuses two different triggers, a changed immutable parameter, and a trigger beside an upgrade.
func SelectPlan(from *Package, before map[string]string, to *Package, after map[string]string) (string, error) {
	return "", errPending
}

// CheckManual refuses a plan that cannot be run by hand.
func (p *Package) CheckManual(plan string) error { return errPending }

// CheckChildren walks the KudoOperator tasks of p and its descendants, and refuses a cycle and
// a family past MaxDepth or MaxChildren. find returns the package that a task of parent names.
func (p *Package) CheckChildren(find func(parent *Package, task TaskSpec) (*Package, error)) error {
	return errPending
}

// Child is the package that a KudoOperator task asks for. A local path such as ../zookeeper gives its last element as the name.
func (s TaskSpec) Child() Ref { return Ref{} }
