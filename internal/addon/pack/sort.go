package pack

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
)

// Ref names one version of a package.
type Ref struct {
	Name, OperatorVersion, AppVersion string
}

// String gives the reference as people read it, and as a revision's record names its package.
func (r Ref) String() string {
	text := r.Name
	if r.OperatorVersion != "" {
		text += "@" + r.OperatorVersion
	}
	if r.AppVersion != "" {
		text += " (app " + r.AppVersion + ")"
	}
	return text
}

// Matches compares as text. An empty version in want matches anything.
func (r Ref) Matches(want Ref) bool {
	return r.Name == want.Name &&
		(want.OperatorVersion == "" || want.OperatorVersion == r.OperatorVersion) &&
		(want.AppVersion == "" || want.AppVersion == r.AppVersion)
}

// CompareVersions orders by lenient semver. Versions that do not parse rank lower, and among themselves as text.
func CompareVersions(a, b string) int {
	first, errA := semver.NewVersion(a)
	second, errB := semver.NewVersion(b)
	switch {
	case errA == nil && errB == nil:
		return first.Compare(second)
	case errA == nil:
		return 1
	case errB == nil:
		return -1
	}
	return cmp.Compare(a, b)
}

// Sort orders by name, then from the newest appVersion, then from the newest operatorVersion.
func Sort[T any](list []T, ref func(T) Ref) {
	slices.SortStableFunc(list, func(x, y T) int {
		a, b := ref(x), ref(y)
		return cmp.Or(cmp.Compare(a.Name, b.Name), CompareVersions(b.AppVersion, a.AppVersion), CompareVersions(b.OperatorVersion, a.OperatorVersion))
	})
}

// FilterByName keeps the versions of one package, in order.
func FilterByName[T any](list []T, ref func(T) Ref, name string) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return ref(item).Name != name })
}

// FindFirstMatch returns the first item that matches want. It does not sort.
func FindFirstMatch[T any](list []T, ref func(T) Ref, want Ref) (item T, found bool) {
	if i := slices.IndexFunc(list, func(item T) bool { return ref(item).Matches(want) }); i >= 0 {
		return list[i], true
	}
	return item, false
}

// CheckKubernetes refuses a cluster older than the package's minimum. Only major and minor count.
func (p *Package) CheckKubernetes(server string) error {
	if p.KubernetesVersion == "" {
		return nil
	}
	least, err := semver.NewVersion(p.KubernetesVersion)
	if err != nil {
		return fmt.Errorf("kubernetesVersion %q: %w", p.KubernetesVersion, err)
	}
	have, err := semver.NewVersion(server)
	if err != nil {
		return fmt.Errorf("the cluster's version %q: %w", server, err)
	}
	if cmp.Or(cmp.Compare(have.Major(), least.Major()), cmp.Compare(have.Minor(), least.Minor())) < 0 {
		return fmt.Errorf("%s needs Kubernetes %d.%d or later, and the cluster runs %s", p.Ref, least.Major(), least.Minor(), server)
	}
	return nil
}
