package addon

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"node-orchestrator.dev/orchestrator/actions/apply"
	"node-orchestrator.dev/orchestrator/internal/addon/render"
)

// This file renders what is really applied, which depends on the objects in the cluster.

// live is a renderer of what is really applied, and the versions of the objects that it has read.
type live struct {
	*render.Renderer
	versions map[apply.Ref]string
	// unsure is set if the cluster did not know a kind.
	unsure bool
}

func (s *session) liveRenderer(ctx context.Context, b *build, have supplies) (*live, error) {
	l := &live{versions: map[apply.Ref]string{}}
	instance := s.scoped(ctx, b.inputs, &l.unsure)
	instance.Placement.Hashes = have.hashes
	if have.seed != nil {
		instance.Seed = have.seed
	}
	instance.Live = func(ctx context.Context, kind, namespace, name string) (*object, error) {
		ref := apply.Ref{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name}
		found, err := s.dependency(ctx, ref)
		l.versions[ref] = versionOf(found)
		return found, err
	}
	var err error
	if l.Renderer, err = render.New(b.pkg, instance); err != nil {
		return nil, finalError{err}
	}
	return l, nil
}

// dependency reads what a pod mounts. An account may mount what it may not
// read, such as a pull secret; that counts as missing, and rolls no pod.
func (s *session) dependency(ctx context.Context, ref apply.Ref) (*object, error) {
	found, err := s.get(ctx, ref)
	if apply.Permanent(err) {
		delete(s.read, ref)
		return nil, nil
	}
	return found, err
}

func versionOf(o *object) string {
	if o == nil {
		return ""
	}
	return o.GetResourceVersion()
}

// standing is a revision's objects as they are applied, and what they were rendered from.
type standing struct {
	objects  []*object
	versions map[apply.Ref]string
}

func (s *session) standingOf(ctx context.Context, b *build, have supplies) ([]*object, error) {
	key := b.digest + shortDigest(fmt.Append(nil, have.seed, have.hashes))
	known, current := s.standing.get(key)
	if current {
		for _, ref := range slices.SortedFunc(maps.Keys(known.versions), compareRefs) {
			found, err := s.dependency(ctx, ref)
			if err != nil {
				return nil, err
			}
			current = current && versionOf(found) == known.versions[ref]
		}
	}
	if current {
		return known.objects, nil
	}
	r, err := s.liveRenderer(ctx, b, have)
	if err != nil {
		return nil, err
	}
	content, err := r.Revision(ctx)
	if err != nil {
		return nil, rendered(ctx, err)
	}
	var objects []*object
	for _, o := range content.Objects() {
		o = o.DeepCopy()
		r.Own(o)
		objects = append(objects, o)
	}
	if !r.unsure {
		s.standing.put(key, &standing{objects: objects, versions: r.versions})
	}
	return objects, nil
}
