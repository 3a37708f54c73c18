package binaries

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// PathVariable names the environment variable that lists directories, as PATH
// does, with control-plane programs to use instead of building them.
const PathVariable = "SANDBOX_BIN_PATH"

// Without these the API server reports v0.0.0. They follow test/controlplane/go.mod.
const versionFlags = "-s -w" +
	" -X k8s.io/component-base/version.gitVersion=v1.37.2" +
	" -X k8s.io/component-base/version.gitMajor=1" +
	" -X k8s.io/component-base/version.gitMinor=37"

// Programs are the names that ControlPlane knows.
var Programs = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// ControlPlane returns the path of one of Programs. Unless PathVariable is
// set, the first call on a machine compiles them all.
func ControlPlane(name string) (string, error) {
	if list := os.Getenv(PathVariable); list != "" {
		for _, dir := range filepath.SplitList(list) {
			dir, err := filepath.Abs(dir)
			if err != nil {
				return "", err
			}
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, nil
			}
		}
		return "", fmt.Errorf("%s is in none of the directories of %s=%s", name, PathVariable, list)
	}
	dir, err := cachedControlPlane()
	return filepath.Join(dir, name), err
}

var cachedControlPlane = sync.OnceValues(func() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	source := filepath.Join(root, "test", "controlplane")
	dir, err := cacheDir(source)
	if err != nil {
		return "", err
	}
	return dir, Locked(dir, func() error { return buildControlPlane(source, dir) })
})

func cacheDir(source string) (string, error) {
	hash := sha256.New()
	for _, name := range []string{"go.mod", "go.sum", "main.go"} {
		data, err := os.ReadFile(filepath.Join(source, name))
		if err != nil {
			return "", err
		}
		hash.Write(data)
	}
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "node-orchestrator", fmt.Sprintf("controlplane-%x", hash.Sum(nil)[:8])), err
}

func buildControlPlane(source, dir string) error {
	binary := filepath.Join(dir, "controlplane")
	for _, name := range Programs {
		if err := os.Symlink("controlplane", filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if _, err := os.Stat(binary); err == nil {
		return nil
	}
	fmt.Fprintf(os.Stderr, "Compiling etcd and the Kubernetes control plane into %s.\n"+
		"This happens once, and takes 10 to 20 minutes on two cores.\n"+
		"To use programs that you already have, set %s to their directories.\n", dir, PathVariable)
	// The rename keeps an interrupted build from passing for a finished one.
	if err := goBuild(source, "0", "-ldflags", versionFlags, "-o", binary+".new", "."); err != nil {
		return err
	}
	return os.Rename(binary+".new", binary)
}
