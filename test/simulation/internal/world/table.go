package world

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/engine"
)

// Object is a pointer to a Kubernetes object.
type Object[T any] interface {
	comparable
	metav1.Object
	DeepCopy() T
}

// Table is the API server's truth about one kind. The objects that it hands
// out are shared, and must not be changed.
type Table[T Object[T]] struct {
	world    *World
	objects  map[string]T
	caches   []*Cache[T]
	watchers []func(before, after T)
}

// NewTable returns an empty table.
func NewTable[T Object[T]](w *World) *Table[T] { return &Table[T]{world: w, objects: map[string]T{}} }

// OnWrite calls see at each write, with nil for an object that is new or gone.
func (t *Table[T]) OnWrite(see func(before, after T)) { t.watchers = append(t.watchers, see) }

// Get returns the object, or nil.
func (t *Table[T]) Get(key string) T { return t.objects[key] }

// List returns the objects, sorted by key.
func (t *Table[T]) List() []T { return sorted(t.objects) }

func sorted[T any](objects map[string]T) []T {
	list := make([]T, 0, len(objects))
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		list = append(list, objects[key])
	}
	return list
}

// Create stores an object under a new UID, and returns false if the name is taken.
func (t *Table[T]) Create(object T) bool {
	key := informers.Key(object)
	if _, taken := t.objects[key]; taken {
		return false
	}
	object.SetUID(types.UID("uid-" + strconv.Itoa(t.world.Serial())))
	object.SetCreationTimestamp(metav1.NewTime(t.world.Time()))
	t.write(key, object)
	return true
}

// Edit changes a copy of the object, if there is one, and stores and returns that.
func (t *Table[T]) Edit(key string, edit func(T)) T {
	object, found := t.objects[key]
	if found {
		object = object.DeepCopy()
		edit(object)
		t.write(key, object)
	}
	return object
}

// Swap is Edit by compare-and-swap. It returns engine.ErrStale unless base is the current version.
func (t *Table[T]) Swap(base T, edit func(T)) (written T, err error) {
	key := informers.Key(base)
	if current, found := t.objects[key]; !found || current.GetResourceVersion() != base.GetResourceVersion() {
		return written, engine.ErrStale
	}
	return t.Edit(key, edit), nil
}

// Delete marks the object as deleted. It goes once it has no finalizers.
func (t *Table[T]) Delete(key string) {
	if object, found := t.objects[key]; found && object.GetDeletionTimestamp() == nil {
		t.Edit(key, func(object T) { object.SetDeletionTimestamp(new(metav1.NewTime(t.world.Time()))) })
	}
}

func (t *Table[T]) write(key string, object T) {
	before := t.objects[key]
	object.SetResourceVersion(strconv.Itoa(t.world.Serial()))
	t.objects[key] = object
	if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 {
		var none T
		object = none
		delete(t.objects, key)
	}
	for _, see := range t.watchers {
		see(before, object)
	}
	for _, c := range t.caches {
		if c.pending = append(c.pending, change[T]{key, object}); len(c.pending) == 1 {
			c.schedule()
		}
	}
}

// Cache is a process's informer: it sees every version in order, but late.
type Cache[T Object[T]] struct {
	process  *Process
	objects  map[string]T
	written  map[string]T
	pending  []change[T]
	handlers []func(key string, after T)
	// stalledUntil is when the watch delivers again.
	stalledUntil time.Duration
}

type change[T any] struct {
	key    string
	object T
}

// Watch gives a process a cache of the table.
func (t *Table[T]) Watch(p *Process) *Cache[T] {
	c := &Cache[T]{process: p, objects: maps.Clone(t.objects), written: map[string]T{}}
	t.caches = append(t.caches, c)
	return c
}

// OnChange calls handle for what the cache holds, and then for each change, with nil for an object that is gone.
func (c *Cache[T]) OnChange(handle func(key string, after T)) {
	c.handlers = append(c.handlers, handle)
	for _, object := range c.List() {
		handle(informers.Key(object), object)
	}
}

// OnUpdate is OnChange with the version before, which is nil for an object that is new.
func (c *Cache[T]) OnUpdate(handle func(key string, before, after T)) {
	last := map[string]T{}
	c.OnChange(func(key string, after T) {
		before := last[key]
		last[key] = after
		handle(key, before, after)
	})
}

// Swap is one request that writes by compare-and-swap, and tells the process's cache of the reply.
func Swap[T Object[T]](ctx context.Context, call string, t *Table[T], c *Cache[T], base T, edit func(T)) (T, error) {
	var written, none T
	err := c.process.Write(ctx, call, func() (err error) {
		written, err = t.Swap(base, edit)
		return err
	})
	if err != nil {
		return none, err
	}
	c.Wrote(written)
	return written, nil
}

// Stall holds this one cache back for a while.
func (c *Cache[T]) Stall(d time.Duration) {
	c.stalledUntil = max(c.stalledUntil, c.process.World.now+d)
}

func (c *Cache[T]) schedule() {
	c.process.After(c.process.World.Between(time.Millisecond, 30*time.Millisecond), c.deliver)
}

func (c *Cache[T]) deliver() {
	p := c.process
	if !p.reachable() || p.World.now < max(p.lagUntil, c.stalledUntil) {
		p.After(p.World.Between(time.Second, 2*time.Second), c.deliver)
		return
	}
	next := c.pending[0]
	if c.pending = c.pending[1:]; len(c.pending) > 0 {
		c.schedule()
	}
	var none T
	if c.objects[next.key] = next.object; next.object == none {
		delete(c.objects, next.key)
	}
	if !newer(c.written[next.key], next.object) {
		delete(c.written, next.key)
	}
	for _, handle := range c.handlers {
		handle(next.key, next.object)
	}
}

// Get returns the object or nil. As with informers.Cache, it is never older than the last passed to Wrote.
func (c *Cache[T]) Get(key string) T {
	if written := c.written[key]; newer(written, c.objects[key]) {
		return written
	}
	return c.objects[key]
}

// Wrote remembers the reply to a write until the watch delivers it.
func (c *Cache[T]) Wrote(object T) {
	if key := informers.Key(object); newer(object, c.objects[key]) {
		c.written[key] = object
	}
}

// List returns what Get would, sorted by key.
func (c *Cache[T]) List() []T {
	list := sorted(c.objects)
	for i := 0; i < len(list) && len(c.written) > 0; i++ {
		list[i] = c.Get(informers.Key(list[i]))
	}
	return list
}

// Has reports whether the cache holds that version of an object, or a later one.
func (c *Cache[T]) Has(object T) bool {
	var none T
	cached := c.Get(informers.Key(object))
	return cached != none && !newer(object, cached)
}

// Delivered is Has for what the watch alone has brought.
func (c *Cache[T]) Delivered(object T) bool {
	cached, found := c.objects[informers.Key(object)]
	return found && !newer(object, cached)
}

func newer[T Object[T]](object, than T) bool {
	var none T
	if object == none || than == none {
		return false
	}
	a, b := object.GetResourceVersion(), than.GetResourceVersion()
	return len(a) > len(b) || len(a) == len(b) && a > b
}
