package fence

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestMetadataIsReadOncePerVersion(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeAgent(t, dir, "fence_test", "echo >>loads\n"+describing(someParameters, allActions))
	r, src := NewRunner(Options{AgentDir: dir}), Source{Agent: "fence_test", Shared: options{"--plug": "1"}}
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { _, _ = r.Resolve(t.Context(), src) })
	}
	callers.Wait()
	resolve(t, r, src)
	if loads := len(read(dir, "loads")); loads != 1 {
		t.Errorf("%d loads", loads)
	}
	writeAgent(t, dir, "fence_test", describing("", allActions))
	if _, err := tryResolve(t, r, src); reasonOf(err) != "UnknownOption" {
		t.Errorf("after the agent lost its options: %v", err)
	}
}

func TestBrokenAgentsHoldUpNobody(t *testing.T) {
	t.Parallel()
	r, _, dir := scripted(t, Options{}, "")
	source := func(agent string) Source { return Source{Agent: agent, Shared: options{"--plug": "1"}} }
	writeAgent(t, dir, "fence_slow", "until [ -e go ]; do sleep 0.1; done\n"+describing(someParameters, allActions))
	if _, err := r.Resolve(t.Context(), source("fence_slow")); !errors.Is(err, ErrLoading) {
		t.Fatalf("got %v", err)
	}
	for name, c := range map[string]struct{ script, says string }{
		"fence_crashes": {"echo no module named boto >&2; exit 1", "no module named boto"},
		"fence_babbles": {"echo hello", "not a resource-agent document"},
		"fence_floods":  {"head -c 3000000 /dev/zero", "1 MiB"},
	} {
		writeAgent(t, dir, name, c.script)
		if _, err := tryResolve(t, r, source(name)); reasonOf(err) != "AgentUnusable" || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	resolve(t, r, source("fence_slow"))
}

func TestFailedMetadataIsRetried(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeAgent(t, dir, "fence_test", "[ -e tried ] || { : >tried; exit 1; }\n"+describing(someParameters, allActions))
	r, src := NewRunner(Options{AgentDir: dir}), Source{Agent: "fence_test", Shared: options{"--plug": "1"}}
	if _, err := tryResolve(t, r, src); reasonOf(err) != "AgentUnusable" {
		t.Fatalf("got %v", err)
	}
	eventually(t, "the retry", func() bool {
		_, err := r.Resolve(t.Context(), src)
		return err == nil
	})
}
