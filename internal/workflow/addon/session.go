package addon

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"node-orchestrator.dev/orchestrator/actions/apply"
	addons "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/addon/render"
)

const (
	defaultStepDeadline  = 15 * time.Minute
	defaultDriftInterval = 5 * time.Minute
	defaultHistory       = 10
)

// session is one pass over an Addon, or one of its effects.
type session struct {
	*Workflow
	*memory
	key     string
	addon   *addons.Addon
	objects Objects
	hidden  scrubber
	// read lists what has been read, and whether its status mattered.
	read map[apply.Ref]bool
}

func ownerOf(addon *addons.Addon) apply.Owner {
	return apply.Owner{Namespace: addon.Namespace, Name: addon.Name, ServiceAccount: cmp.Or(addon.Spec.ServiceAccountName, "default")}
}

func (w *Workflow) begin(key string, addon *addons.Addon) (*session, error) {
	owner := ownerOf(addon)
	objects, err := w.API.As(owner)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	m := w.memories[key]
	// What one account has read is not for the next.
	if m == nil || m.uid != addon.UID || m.account != owner.ServiceAccount {
		if m = (&memory{uid: addon.UID, account: owner.ServiceAccount}); w.memories == nil {
			w.memories = map[string]*memory{}
		}
		w.memories[key] = m
	}
	return &session{Workflow: w, memory: m, key: key, addon: addon, objects: objects, read: map[apply.Ref]bool{}}, nil
}

// get reads an object's content.
func (s *session) get(ctx context.Context, ref apply.Ref) (*object, error) {
	s.note(ref)
	return s.objects.Get(ctx, ref)
}

// getStatus reads an object whose progress is awaited.
func (s *session) getStatus(ctx context.Context, ref apply.Ref) (*object, error) {
	s.read[ref] = true
	return s.objects.Get(ctx, ref)
}

func (s *session) note(ref apply.Ref) {
	if _, noted := s.read[ref]; !noted {
		s.read[ref] = false
	}
}

func (s *session) stepDeadline() time.Duration {
	span, _ := time.ParseDuration(string(s.addon.Spec.StepDeadline)) // The CRD has checked it; unset gives zero.
	return cmp.Or(span, defaultStepDeadline)
}

// driftInterval is zero if drift is left alone.
func (s *session) driftInterval() time.Duration {
	span, err := time.ParseDuration(string(s.addon.Spec.DriftInterval))
	if err != nil {
		return defaultDriftInterval
	}
	if span == 0 {
		return 0
	}
	return max(span, time.Second)
}

// memory spares one Addon's passes from parsing and rendering again. Nothing depends on it.
type memory struct {
	uid     types.UID
	account string
	// busy is set while an effect runs, when a pass has nothing to observe.
	busy atomic.Bool

	packages memo[loadedPackage]
	builds   memo[*build]
	plans    memo[[][]*render.Task]
	standing memo[*standing]
	checks   memo[check]
}

// sweep forgets what has not been asked for since the last sweep.
func (m *memory) sweep() {
	m.packages.sweep()
	m.builds.sweep()
	m.plans.sweep()
	m.standing.sweep()
	m.checks.sweep()
}

// memo holds values that are not changed once they are put.
type memo[T any] struct {
	mu           sync.Mutex
	used, unused map[string]T
}

func (m *memo[T]) get(key string) (T, bool) {
	m.mu.Lock()
	value, found := m.used[key]
	if !found {
		value, found = m.unused[key]
	}
	m.mu.Unlock()
	if found {
		m.put(key, value)
	}
	return value, found
}

func (m *memo[T]) put(key string, value T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.used == nil {
		m.used = map[string]T{}
	}
	m.used[key] = value
}

// do returns what is remembered, or else computes it.
func (m *memo[T]) do(key string, compute func() (T, error)) (T, error) {
	if value, found := m.get(key); found {
		return value, nil
	}
	value, err := compute()
	if err == nil {
		m.put(key, value)
	}
	return value, err
}

func (m *memo[T]) sweep() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.used, m.unused = nil, m.used
}
