package addon

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	addons "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/addon/pack"
)

func refOfInputs(in addons.Inputs) pack.Ref {
	return pack.Ref{Name: in.Package, OperatorVersion: in.Version, AppVersion: in.AppVersion}
}

func refOfPackage(p *addons.AddonPackage) pack.Ref {
	return pack.Ref{Name: p.Spec.Name, OperatorVersion: p.Spec.Version, AppVersion: p.Spec.AppVersion}
}

// findPackage returns the highest version that matches, and the digest of its files.
func (s *session) findPackage(ctx context.Context, want pack.Ref) (*pack.Package, string, error) {
	match := func(all []*addons.AddonPackage) (*addons.AddonPackage, bool) {
		all = pack.FilterByName(all, refOfPackage, want.Name)
		slices.SortFunc(all, func(a, b *addons.AddonPackage) int { return cmp.Compare(a.Name, b.Name) })
		pack.Sort(all, refOfPackage)
		return pack.FindFirstMatch(all, refOfPackage, want)
	}
	stored, found := match(s.Caches.Packages(s.addon.Namespace))
	if !found || want.OperatorVersion == "" {
		// It may have been created a moment before the Addon.
		all, err := s.API.ListPackages(ctx, s.addon.Namespace)
		if err != nil {
			return nil, "", err
		}
		if stored, found = match(all); !found {
			return nil, "", finalf("there is no AddonPackage for %s in the namespace %s", want, s.addon.Namespace)
		}
	}
	loaded, err := s.packages.do(string(stored.UID), func() (loadedPackage, error) {
		whole, err := s.API.GetPackage(ctx, stored.Namespace, stored.Name)
		if err != nil {
			return loadedPackage{}, err
		}
		if whole == nil || whole.UID != stored.UID {
			return loadedPackage{}, fmt.Errorf("the AddonPackage %s has just been deleted", stored.Name)
		}
		pkg, err := pack.Load(whole.Spec.Files)
		if err != nil {
			return loadedPackage{}, finalf("AddonPackage %s: %w", stored.Name, err)
		}
		// Addons choose by the spec, so that is what the package is called.
		pkg.Ref = refOfPackage(whole)
		return loadedPackage{pkg, pkg.Files.Digest()}, nil
	})
	return loaded.pkg, loaded.digest, err
}

type loadedPackage struct {
	pkg    *pack.Package
	digest string
}
