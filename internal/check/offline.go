package check

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

var errNotGiven = errors.New("not in the input")

// files is the world of an offline check: what is not there may be in the cluster. Its key is the apiVersion and the kind, with or without a name.
type files map[[3]string][]*Object

func (f files) add(o *Object) {
	for _, key := range [][3]string{{o.GetAPIVersion(), o.GetKind(), "/" + o.GetName()}, {o.GetAPIVersion(), o.GetKind()}} {
		f[key] = append(f[key], o)
	}
}

// in keeps the objects that may end up in a namespace: kubectl -n places those that name none.
func in(namespace string, objects []*Object) []*Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *Object) bool {
		return namespace != "" && o.GetNamespace() != "" && o.GetNamespace() != namespace
	})
}

func (f files) get(_ context.Context, apiVersion, kind, namespace, name string) (found *Object, err error) {
	// Of two in one namespace, the later is applied over the earlier.
	for _, o := range in(namespace, f[[3]string{apiVersion, kind, "/" + name}]) {
		if found == nil || o.GetNamespace() == namespace || found.GetNamespace() != namespace {
			found = o
		}
	}
	if found == nil {
		return nil, errNotGiven
	}
	return found, nil
}

func (f files) list(_ context.Context, apiVersion, kind, namespace string) ([]*Object, error) {
	return in(namespace, f[[3]string{apiVersion, kind}]), errNotGiven
}

func (files) nodes(context.Context) ([]*corev1.Node, error)      { return nil, errNotGiven }
func (files) home(context.Context) (string, error)               { return "", nil }
func (files) supportsOutOfService(context.Context) (bool, error) { return false, errNotGiven }
