package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"node-orchestrator.dev/orchestrator/fsm"
)

const (
	// passTimeout keeps a hanging API call from holding a worker.
	passTimeout = 20 * time.Second
	// farewellTimeout bounds the last commits of a term.
	farewellTimeout = 700 * time.Millisecond

	firstBackoff = 20 * time.Millisecond
	lastBackoff  = 5 * time.Second
)

// Loop runs one workflow for the life of the process: as a standby it journals
// what it is told of, and within Lead it drives the machines. Each workflow
// has its own queue and workers, so none can starve another.
type Loop[D, O, E any] struct {
	Journal Journal[D, O, E]
	Workers int
	Log     *slog.Logger
	// Committed, if set, sees every transition that this process makes.
	Committed func(previous, next fsm.Record[D, E])

	stalls stalls
	// mu is held for reading while journaling, so that Lead waits for it.
	mu    sync.RWMutex
	queue workqueue.TypedRateLimitingInterface[string] // nil on a standby
}

// Changed reports a version of an object, from an informer.
func (l *Loop[D, O, E]) Changed(key string, object Object) {
	l.notify(key, func() error { return l.Journal.Watched(key, object) })
}

// Deleted reports that an object is gone, from an informer.
func (l *Loop[D, O, E]) Deleted(key string) {
	l.notify(key, func() error { return l.Journal.Gone(key, time.Now()) })
}

// Sweep reports the deletions that happened while this replica was not running.
func (l *Loop[D, O, E]) Sweep(exists func(key string) bool) {
	keys, err := l.Journal.Keys()
	if err != nil {
		l.Log.Error("cannot list the stored machines", "error", err)
	}
	for _, key := range keys {
		l.notify(key, func() error {
			if exists(key) {
				return nil
			}
			return l.Journal.Gone(key, time.Now())
		})
	}
}

// Wake asks the leader to decide again, because something else that the machine observes has changed.
func (l *Loop[D, O, E]) Wake(key string) {
	l.notify(key, func() error { return nil })
}

func (l *Loop[D, O, E]) notify(key string, journal func() error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.queue != nil {
		l.queue.Add(key)
	} else if err := journal(); err != nil {
		l.Log.Error("cannot journal a checkpoint", "key", key, "error", err)
	}
}

// Lead drives the machines until ctx ends or another leader is noticed, and
// returns once every effect has stopped. keys lists the objects that exist,
// and any others for which something is held.
func (l *Loop[D, O, E]) Lead(ctx context.Context, epoch uint64, ports Ports[D, O, E], keys func() []string) error {
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstBackoff, lastBackoff),
		workqueue.TypedRateLimitingQueueConfig[string]{Name: l.Journal.Machine.Name})
	l.setQueue(queue)
	defer l.setQueue(nil)
	defer queue.ShutDown()
	defer l.stalls.reset()

	for _, key := range keys() {
		queue.Add(key)
	}

	var effects, workers sync.WaitGroup
	core := NewCore(Config[D, O, E]{
		Journal: l.Journal, Ports: ports, Epoch: epoch, Log: l.Log,
		Now: time.Now, Go: effects.Go, Enqueue: queue.Add, Committed: l.Committed,
	})
	term, end := context.WithCancelCause(ctx)
	defer end(nil)
	for range l.Workers {
		workers.Go(func() { l.work(term, end, core, queue) })
	}
	// These are read while the workers run, since nearly all of them are in the queue already.
	stored, err := l.Journal.Keys()
	if err != nil {
		end(err)
	}
	for _, key := range stored {
		queue.Add(key)
	}
	<-term.Done()
	queue.ShutDown()
	workers.Wait()
	interrupted := core.Stop()
	effects.Wait()
	l.farewell(context.WithoutCancel(ctx), core, interrupted)
	core.FallBack(context.WithoutCancel(ctx))
	effects.Wait()

	if cause := context.Cause(term); errors.Is(cause, ErrDeposed) {
		return cause
	}
	return err
}

func (l *Loop[D, O, E]) setQueue(queue workqueue.TypedRateLimitingInterface[string]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = queue
}

func (l *Loop[D, O, E]) work(term context.Context, end context.CancelCauseFunc, core *Core[D, O, E], queue workqueue.TypedRateLimitingInterface[string]) {
	for {
		key, closed := queue.Get()
		if closed || term.Err() != nil {
			return
		}
		ctx, cancel := context.WithTimeout(term, passTimeout)
		wake, err := core.Reconcile(ctx, key)
		cancel()
		switch {
		case err == nil:
			queue.Forget(key)
			l.stalls.clear(key)
		case errors.Is(err, ErrDeposed):
			end(err)
		case term.Err() == nil:
			if !errors.Is(err, ErrStale) {
				l.Log.Warn("will try again", "key", key, "error", err)
				l.stalls.note(key, err, time.Now())
			}
			queue.AddRateLimited(key)
		}
		if !wake.IsZero() {
			queue.AddAfter(key, time.Until(wake))
		}
		queue.Done(key)
	}
}

func (l *Loop[D, O, E]) farewell(ctx context.Context, core *Core[D, O, E], keys []string) {
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	var passes sync.WaitGroup
	for _, key := range keys {
		passes.Go(func() {
			if _, err := core.Reconcile(ctx, key); err != nil {
				l.Log.Info("the next leader will have to find out how an effect ended", "key", key, "error", err)
			}
		})
	}
	passes.Wait()
}
