//go:build shareddata

package api_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"testing"

	"sigs.k8s.io/yaml"
)

func crdSpec(t *testing.T, path string) any {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	var crd struct{ Spec any }
	must(t, yaml.Unmarshal(text, &crd))
	return crd.Spec
}

// TestSharedCRDsHoldAllOfThePeers compares names, scope, subresources, and each
// field's type, pattern, default, enum and required list.
func TestSharedCRDsHoldAllOfThePeers(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(os.Getenv("SHARED_DIR"), "data/fencing/*/crds/*.yaml"))
	if err != nil || len(paths) < 5 {
		t.Fatalf("found %d of the peers' CRDs under SHARED_DIR: %v", len(paths), err)
	}
	for _, path := range paths {
		contains(t, path+": spec", crdSpec(t, filepath.Join("../deploy/crds", filepath.Base(path))), crdSpec(t, path))
	}
}

func contains(t *testing.T, path string, ours, theirs any) {
	t.Helper()
	switch theirs := theirs.(type) {
	case map[string]any:
		ours, _ := ours.(map[string]any)
		for key, value := range theirs {
			if key != "description" && key != "x-kubernetes-validations" {
				contains(t, path+"."+key, ours[key], value)
			}
		}
		if ours == nil || !reflect.DeepEqual(ours["required"], theirs["required"]) {
			t.Errorf("%s is missing, or requires other fields than the peer's", path)
		}
	case []any:
		ours, _ := ours.([]any)
		if len(ours) != len(theirs) {
			t.Errorf("%s is %v, want %v", path, ours, theirs)
			return
		}
		for i := range theirs {
			contains(t, path+"."+strconv.Itoa(i), ours[i], theirs[i])
		}
	default:
		if ours != theirs {
			t.Errorf("%s is %v, want %v", path, ours, theirs)
		}
	}
}
