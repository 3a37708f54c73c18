package apply

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const lastFollowPause = 10 * time.Second

// Follow shows each state of an object to seen, nil for none, until ctx ends.
// A state may be shown more than once. While it cannot watch, as when the
// account may only get the object, it reads it every few seconds instead.
func (c *Client) Follow(ctx context.Context, ref Ref, seen func(live *unstructured.Unstructured)) {
	for pause := rewatchPause; ctx.Err() == nil; pause = min(2*pause, lastFollowPause) {
		target, err := c.locate(ctx, ref)
		if err == nil {
			began := time.Now()
			_, err = target.watch(ctx, "", func(_ Ref, live *unstructured.Unstructured) (string, error) {
				seen(live)
				return "more", nil
			})
			if time.Since(began) > lastFollowPause {
				pause = rewatchPause
			}
		}
		if err != nil {
			if live, err := c.Get(ctx, ref); err == nil {
				seen(live)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// Dismiss deletes an object that was just read, if it is the owner's, and
// leaves its dependents until it is gone. A finalizer of its own may need them.
func (c *Client) Dismiss(ctx context.Context, live *unstructured.Unstructured) error {
	if !c.Owns(live) {
		return nil
	}
	target, err := c.target(ctx, RefOf(live))
	if err != nil {
		return err
	}
	err = target.api.Delete(ctx, target.Name, metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground), Preconditions: &metav1.Preconditions{UID: new(live.GetUID())},
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return classify(target.Ref, err)
}
