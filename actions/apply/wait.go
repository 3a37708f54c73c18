package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
)

// rewatchPause keeps a server that ends every watch at once from being asked in a tight loop.
const rewatchPause = 200 * time.Millisecond

// judge says what is still awaited of an object, which is nil if it does not exist. "" ends the wait.
type judge func(ref Ref, live *unstructured.Unstructured) (string, error)

// WaitReady watches objects until each has been ready. It ends early with a
// permanent error if one fails, with a transient one if one is deleted or the
// API server is away, and with ctx. progress, which may be nil, is told the
// reason of the first object that is not ready whenever that changes; calls do
// not overlap, and none follows the return.
func (c *Client) WaitReady(ctx context.Context, refs []Ref, progress func(reason string)) error {
	return c.wait(ctx, refs, progress, func(ref Ref, live *unstructured.Unstructured) (string, error) {
		if live == nil {
			return "", fmt.Errorf("%s does not exist", ref)
		}
		health := Readiness(live)
		if health.Failed {
			return "", permanentf("%s", health.Reason)
		}
		return health.Reason, nil
	})
}

// WaitGone is WaitReady for objects that were deleted. One that is not the owner's counts as gone.
func (c *Client) WaitGone(ctx context.Context, refs []Ref, progress func(reason string)) error {
	return c.wait(ctx, refs, progress, func(ref Ref, live *unstructured.Unstructured) (string, error) {
		switch {
		case live == nil || !c.Owns(live):
			return "", nil
		case len(live.GetFinalizers()) > 0:
			return fmt.Sprintf("%s: its deletion waits for %s", ref, strings.Join(live.GetFinalizers(), ", ")), nil
		}
		return ref.String() + ": it still exists", nil
	})
}

func (c *Client) wait(ctx context.Context, refs []Ref, progress func(string), awaited judge) error {
	var (
		mu      sync.Mutex
		reasons = make([]string, len(refs))
		told    string
	)
	group, groupCtx := errgroup.WithContext(ctx)
	for i, ref := range refs {
		group.Go(func() error {
			return c.observe(groupCtx, ref, func(ref Ref, live *unstructured.Unstructured) (string, error) {
				reason, err := awaited(ref, live)
				mu.Lock()
				defer mu.Unlock()
				reasons[i] = reason
				if first := cmp.Or(reasons...); progress != nil && err == nil && first != "" && first != told {
					told = first
					progress(first)
				}
				return reason, err
			})
		})
	}
	err := group.Wait()
	if err != nil && !Permanent(err) && ctx.Err() != nil {
		return fmt.Errorf("%s: %w", cmp.Or(cmp.Or(reasons...), "waiting"), ctx.Err())
	}
	return err
}

// observe shows every state of an object to awaited, until that is content.
func (c *Client) observe(ctx context.Context, ref Ref, awaited judge) error {
	target, err := c.locate(ctx, ref)
	if errors.Is(err, ErrUnknownKind) {
		_, err = awaited(ref, nil)
		return err
	}
	if err != nil {
		return err
	}
	live, err := target.get(ctx)
	if err != nil {
		return err
	}
	if reason, err := awaited(target.Ref, live); reason == "" {
		return err
	}
	// Starting at the object's version misses nothing, and is the quickest. If
	// the server no longer remembers it, the next watch starts at the present.
	for version := live.GetResourceVersion(); ; version = "" {
		if done, err := target.watch(ctx, version, awaited); done || err != nil {
			return err
		}
		if version == "" {
			select {
			case <-ctx.Done():
			case <-time.After(rewatchPause):
			}
		}
	}
}

func (t target) watch(ctx context.Context, version string, awaited judge) (done bool, err error) {
	watcher, err := t.api.Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", t.Name).String(), ResourceVersion: version,
	})
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return false, nil
	}
	if err != nil {
		return false, classify(t.Ref, err)
	}
	defer watcher.Stop()
	if version == "" {
		// Such a watch says nothing about an object that went before it began.
		live, err := t.get(ctx)
		if err != nil {
			return false, err
		}
		if reason, err := awaited(t.Ref, live); reason == "" {
			return true, err
		}
	}
	for event := range watcher.ResultChan() {
		live, isObject := event.Object.(*unstructured.Unstructured)
		if event.Type == watch.Error || !isObject {
			break
		}
		if event.Type == watch.Deleted {
			live = nil
		}
		if reason, err := awaited(t.Ref, live); reason == "" {
			return true, err
		}
	}
	return false, ctx.Err()
}
