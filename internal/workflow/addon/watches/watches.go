// Package watches wakes an add-on's machine when an object changes that it has
// read. Each object is watched by name, as the add-on's account, and none is kept.
package watches

import (
	"context"
	"fmt"
	"hash/fnv"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"node-orchestrator.dev/orchestrator/actions/apply"
)

// limit bounds the watches of one add-on. Other objects are looked at when its timers say so.
const limit = 256

// Set holds the watches of one term.
type Set struct {
	term  context.Context
	kinds *apply.Cluster
	wake  func(key string)

	running sync.WaitGroup
	mu      sync.Mutex
	byKey   map[string]map[target]*watch
}

type target struct {
	owner apply.Owner
	ref   apply.Ref
}

type watch struct {
	stop context.CancelFunc
	// status says that a change to the object's status counts.
	status atomic.Bool
}

// New returns a set whose watches end with term.
func New(term context.Context, kinds *apply.Cluster, wake func(key string)) *Set {
	return &Set{term: term, kinds: kinds, wake: wake, byKey: map[string]map[target]*watch{}}
}

// Wait returns once the term has ended and every watch with it.
func (s *Set) Wait() { s.running.Wait() }

// Watch implements the workflow's Watcher.
func (s *Set) Watch(key string, owner apply.Owner, refs map[apply.Ref]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, next := s.byKey[key], map[target]*watch{}
	// Awaited objects come first, and then those that are being watched already.
	for _, admits := range []func(target) bool{
		func(t target) bool { return refs[t.ref] },
		func(t target) bool { return old[t] != nil },
		func(target) bool { return true },
	} {
		for ref, status := range refs {
			t := target{owner, ref}
			if next[t] != nil || len(next) == limit || !admits(t) {
				continue
			}
			w := old[t]
			if w == nil {
				w = s.start(key, t)
			}
			// Its status may have changed between the read and now.
			if was := w.status.Swap(status); status && !was && old[t] != nil {
				s.running.Go(func() { s.wake(key) })
			}
			next[t] = w
		}
	}
	for t, w := range old {
		if next[t] == nil {
			w.stop()
		}
	}
	if s.byKey[key] = next; len(next) == 0 {
		delete(s.byKey, key)
	}
}

func (s *Set) start(key string, t target) *watch {
	ctx, stop := context.WithCancel(s.term)
	w := &watch{stop: stop}
	s.running.Go(func() {
		client, err := s.kinds.As(t.owner)
		if err != nil {
			return // The pass that read the object has had the same client.
		}
		version, content := "unseen", uint64(0)
		client.Follow(ctx, t.ref, func(live *unstructured.Unstructured) {
			newVersion, newContent := stamps(live)
			if newVersion != version && (newContent != content || w.status.Load()) {
				s.wake(key)
			}
			version, content = newVersion, newContent
		})
	})
	return w
}

// stamps identify a state of an object, and that state without its status. Neither is zero.
func stamps(live *unstructured.Unstructured) (version string, content uint64) {
	sum := fnv.New64a()
	if live == nil {
		return "absent", sum.Sum64()
	}
	if live.GetGeneration() == 0 { // Its kind does not count changes to the spec.
		_, _ = fmt.Fprint(sum, live.GetResourceVersion())
	}
	_, _ = fmt.Fprint(sum, live.GetUID(), live.GetGeneration(), live.GetLabels(), live.GetAnnotations(), live.GetFinalizers(), live.GetDeletionTimestamp() != nil)
	return live.GetResourceVersion(), sum.Sum64()
}
