package binaries

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

var (
	plainProduct = sync.OnceValues(func() (string, error) { return buildProduct("plain", "0") })
	raceProduct  = sync.OnceValues(func() (string, error) { return buildProduct("race", "1", "-race") })
)

// Product builds cmd/orchestrator, once per process, and returns its path.
func Product(race bool) (string, error) {
	if race {
		return raceProduct()
	}
	return plainProduct()
}

// buildProduct builds to a fixed path, so that go skips the link when nothing
// changed, and returns a hard link to it that a later build cannot replace.
func buildProduct(flavour, cgo string, flags ...string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".cache", "product-"+flavour)
	shared := filepath.Join(dir, "orchestrator")
	own := filepath.Join(dir, strconv.Itoa(os.Getpid()), "orchestrator")
	return own, Locked(dir, func() error {
		if err := goBuild(root, cgo, append(flags, "-ldflags=-w", "-o", shared, "./cmd/orchestrator")...); err != nil {
			return err
		}
		if err := removeStaleLinks(dir); err != nil {
			return err
		}
		if err := os.Mkdir(filepath.Dir(own), 0o755); err != nil {
			return err
		}
		return os.Link(shared, own)
	})
}

func removeStaleLinks(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		pid, notPID := strconv.Atoi(e.Name())
		if notPID == nil && (pid == os.Getpid() || errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, e.Name())))
		}
	}
	return err
}
