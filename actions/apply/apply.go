package apply

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// attempts bounds how often a write starts over because its object changed after it was read.
	attempts = 10
	// absent is a resource version that no object has. An apply that names it
	// can create an object, but conflicts with one that has appeared meanwhile.
	absent = "1"
)

// Apply creates or updates an object by server-side apply, and returns it as
// stored. Fields that others set and obj does not mention stay. It marks the
// object as the owner's by an annotation; labels and owner references are the
// caller's to put in obj, which is not changed.
//
// An existing object that is not the owner's is an ErrCollision, unless obj is
// annotated adopt-existing: always (which is stripped), or KUDO applied the
// object for an instance with the owner's name. KUDO's fields then become ours,
// and its annotation and its Instance's owner reference go.
func (c *Client) Apply(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return c.apply(ctx, obj, nil)
}

// DryRun is Apply with nothing stored. For an object that is yet to be taken
// over, the result still has its old owner and the fields that would be dropped.
func (c *Client) DryRun(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return c.apply(ctx, obj, []string{metav1.DryRunAll})
}

// Owns reports whether a live object is the owner's: it was applied for this
// add-on, or by KUDO for an instance of the same name.
func (c *Client) Owns(live *unstructured.Unstructured) bool {
	if mark, marked := live.GetAnnotations()[ownerAnnotation]; marked {
		return mark == c.owner.mark()
	}
	return c.inherits(live)
}

func (c *Client) apply(ctx context.Context, obj *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	target, err := c.target(ctx, RefOf(obj))
	if err != nil {
		return nil, err
	}
	want, err := c.prepare(obj, target.Ref)
	if err != nil {
		return nil, err
	}
	adopt, _, _ := unstructured.NestedString(obj.Object, "metadata", "annotations", adoptAnnotation)
	for attempt := 1; ; attempt++ {
		live, err := target.get(ctx)
		switch {
		case err != nil:
			return nil, err
		case live == nil:
		case live.GetDeletionTimestamp() != nil && len(dryRun) == 0:
			return nil, fmt.Errorf("%s is still being deleted", target.Ref)
		case !c.Owns(live) && adopt != "always":
			return nil, collision(live)
		}
		stored, err := c.write(ctx, target, want, live, dryRun)
		if apierrors.IsConflict(err) && attempt < attempts {
			continue
		}
		if apierrors.IsNotFound(err) {
			c.cluster.forget(target.gvk())
		}
		return stored, classify(target.Ref, err, secretsOf(want)...)
	}
}

// write succeeds only if the object is still as it was when its ownership was judged.
func (c *Client) write(ctx context.Context, t target, want, live *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	version := absent
	if live != nil {
		var err error
		switch {
		case live.GetAnnotations()[ownerAnnotation] == c.owner.mark() && !c.inherits(live):
		case len(dryRun) > 0:
			want.SetOwnerReferences(nil) // the old controller is still there, and there can be only one
		default:
			if live, err = takeOver(ctx, t, want, live); err != nil {
				return nil, err
			}
		}
		version = live.GetResourceVersion()
	}
	want.SetResourceVersion(version)
	return t.api.Apply(ctx, t.Name, want, metav1.ApplyOptions{FieldManager: fieldManager, Force: true, DryRun: dryRun})
}

func collision(live *unstructured.Unstructured) error {
	whose := "is not this add-on's"
	if mark := live.GetAnnotations()[ownerAnnotation]; mark != "" {
		whose = fmt.Sprintf("belongs to the add-on %q", mark)
	}
	return permanentf("%s: %w and %s; to take it over, annotate it in the package with %s: always", RefOf(live), ErrCollision, whose, adoptAnnotation)
}

// Delete starts the foreground deletion of an object, if it is the owner's.
// gone is true if nothing of the owner's is left: the object or its kind does
// not exist, or it is somebody else's. Otherwise its finalizers are still at work.
func (c *Client) Delete(ctx context.Context, ref Ref) (gone bool, err error) {
	for attempt := 1; ; attempt++ {
		live, err := c.Get(ctx, ref)
		switch {
		case err != nil:
			return false, err
		case live == nil || !c.Owns(live):
			return true, nil
		case live.GetDeletionTimestamp() != nil:
			return false, nil
		}
		target, err := c.target(ctx, RefOf(live))
		if err != nil {
			return false, err
		}
		err = target.api.Delete(ctx, target.Name, metav1.DeleteOptions{
			PropagationPolicy: new(metav1.DeletePropagationForeground),
			Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		if !apierrors.IsConflict(err) || attempt == attempts {
			return false, classify(target.Ref, err)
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
