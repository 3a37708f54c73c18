package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"

	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
)

// Live judges what a cluster has stored. An empty namespace means all. An error means that the cluster did not answer.
func (c Checker) Live(ctx context.Context, clients *kube.Clients, namespace string) (Report, error) {
	w := &cluster{clients: clients, reads: -1}
	j := &judge{Checker: c, ctx: ctx, world: w, missing: Error}
	checked, served := 0, 0
	for _, k := range kinds() {
		if resource, err := w.resource(ctx, k.apiVersion, k.name, namespace); err != nil {
			return Report{}, fmt.Errorf("asking the cluster for %s: %w", k.name, err)
		} else if resource == nil {
			continue
		}
		served++
		objects, err := w.list(ctx, k.apiVersion, k.name, namespace)
		if apierrors.IsForbidden(err) {
			j.add(Finding{Severity: Warning, Object: k.name, Cause: "not judged: " + err.Error(), Fix: "run the check as somebody who may list them, or name a namespace with -n"})
		} else if err != nil {
			return Report{}, fmt.Errorf("listing %s: %w", k.name, err)
		}
		j.judge(objects...)
		checked += len(objects)
	}
	if served == 0 {
		return Report{}, errors.New("the cluster has none of the orchestrator's CRDs; to check manifests, name them with -f")
	}
	if _, err := w.nodes(ctx); err != nil {
		j.add(Finding{Severity: Note, Cause: "not judged: whether every node is covered: " + err.Error(), Fix: "run the check as somebody who may list nodes"})
	}
	return j.report(checked, 0), ctx.Err()
}

// cluster is the world of one check of a live cluster. It asks each question once.
type cluster struct {
	clients *kube.Clients
	// reads is how many objects may still be read. It is negative for no limit.
	reads int
	// namespace and cachedNodes are set inside the orchestrator, which knows them.
	namespace   string
	cachedNodes func() ([]*corev1.Node, error)

	groups  memo[[]metav1.APIResource]
	objects memo[*Object]
	lists   memo[[]*Object]
	fleet   memo[[]*corev1.Node]
	version memo[bool]
}

type answer[T any] struct {
	value T
	err   error
}

type memo[T any] map[string]answer[T]

func (m *memo[T]) do(key string, ask func() (T, error)) (T, error) {
	a, ok := (*m)[key]
	if !ok {
		if *m == nil {
			*m = memo[T]{}
		}
		a.value, a.err = ask()
		(*m)[key] = a
	}
	return a.value, a.err
}

// resource is nil for a kind that the cluster does not serve.
func (c *cluster) resource(ctx context.Context, apiVersion, kind, namespace string) (dynamic.ResourceInterface, error) {
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil {
		return nil, err
	}
	resources, err := c.groups.do(apiVersion, func() ([]metav1.APIResource, error) {
		if version.Group == "" {
			return []metav1.APIResource{{Kind: "Secret", Name: "secrets", Namespaced: true}, {Kind: "ServiceAccount", Name: "serviceaccounts", Namespaced: true}}, nil
		}
		// A reference is a user's text, which must not choose the path.
		if strings.Contains(apiVersion, "..") || version.Version == "" {
			return nil, nil
		}
		var list metav1.APIResourceList
		body, err := c.clients.Own.Get().AbsPath("/apis", version.Group, version.Version).DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		if err == nil {
			err = utiljson.Unmarshal(body, &list)
		}
		return list.APIResources, err
	})
	i := slices.IndexFunc(resources, func(r metav1.APIResource) bool { return r.Kind == kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return nil, err
	}
	client, err := dynamic.NewForConfigAndClient(c.clients.Config, c.clients.HTTP)
	if err != nil {
		return nil, err
	}
	if !resources[i].Namespaced {
		namespace = ""
	}
	return client.Resource(version.WithResource(resources[i].Name)).Namespace(namespace), nil
}

func (c *cluster) get(ctx context.Context, apiVersion, kind, namespace, name string) (*Object, error) {
	return c.objects.do(fmt.Sprintf("%q", []string{apiVersion, kind, namespace, name}), func() (*Object, error) {
		if c.reads == 0 {
			return nil, errors.New("there are too many to read now")
		}
		c.reads--
		resource, err := c.resource(ctx, apiVersion, kind, namespace)
		if resource == nil {
			return nil, err
		}
		found, err := kube.Found[unstructured.Unstructured](resource.Get(ctx, name, metav1.GetOptions{}))
		if found == nil {
			return nil, err
		}
		return &Object{Unstructured: *found}, nil
	})
}

func (c *cluster) list(ctx context.Context, apiVersion, kind, namespace string) ([]*Object, error) {
	return c.lists.do(fmt.Sprintf("%q", []string{apiVersion, kind, namespace}), func() (objects []*Object, err error) {
		resource, err := c.resource(ctx, apiVersion, kind, namespace)
		if resource == nil {
			return nil, err
		}
		list, err := resource.List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			objects = append(objects, &Object{Unstructured: item})
		}
		return objects, nil
	})
}

func (c *cluster) nodes(ctx context.Context) ([]*corev1.Node, error) {
	return c.fleet.do("", func() (nodes []*corev1.Node, err error) {
		if c.cachedNodes != nil {
			return c.cachedNodes()
		}
		for options := (metav1.ListOptions{Limit: 500}); ; {
			page, err := c.clients.Core.Nodes().List(ctx, options)
			if err != nil {
				return nil, err
			}
			for _, node := range page.Items {
				nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}})
			}
			if options.Continue = page.Continue; page.Continue == "" {
				return nodes, nil
			}
		}
	})
}

func (c *cluster) home(ctx context.Context) (string, error) {
	if c.namespace != "" {
		return c.namespace, nil
	}
	leases, err := c.clients.Leases.Leases(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + kube.Name})
	if err != nil {
		return "", err
	}
	if len(leases.Items) != 1 {
		return "", errors.New("the orchestrator's namespace is not known, as there is not just one Lease named " + kube.Name)
	}
	c.namespace = leases.Items[0].Namespace
	return c.namespace, nil
}

func (c *cluster) supportsOutOfService(ctx context.Context) (bool, error) {
	return c.version.do("", func() (bool, error) { return (&remediation.Cluster{Clients: c.clients}).SupportsOutOfService(ctx) })
}
