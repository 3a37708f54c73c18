package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Cluster is what all clients share: the connection, and the kinds that the
// API server has. Discovery is all that it does under its own identity.
type Cluster struct {
	config    *rest.Config
	discovery rest.Interface

	mu    sync.Mutex
	kinds map[schema.GroupVersionKind]metav1.APIResource
}

// NewCluster sends no request.
func NewCluster(config *rest.Config) (*Cluster, error) {
	discovery, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return nil, err
	}
	return &Cluster{config: config, discovery: discovery, kinds: map[schema.GroupVersionKind]metav1.APIResource{}}, nil
}

// Namespaced reports whether objects of a kind live in namespaces. The error
// is ErrUnknownKind if the API server, asked afresh, does not serve the kind.
func (c *Cluster) Namespaced(ctx context.Context, kind schema.GroupVersionKind) (bool, error) {
	resource, err := c.resource(ctx, kind)
	return resource.Namespaced, err
}

// resource asks for one group version at a time, so that a broken aggregated API hinders nobody else.
func (c *Cluster) resource(ctx context.Context, kind schema.GroupVersionKind) (metav1.APIResource, error) {
	if resource, known := c.cached(kind); known {
		return resource, nil
	}
	if kind.Kind == "" || kind.Version == "" || len(rest.IsValidPathSegmentName(kind.Group))+len(rest.IsValidPathSegmentName(kind.Version)) > 0 {
		return metav1.APIResource{}, permanentf("the apiVersion or kind is missing or malformed")
	}
	root := "/apis"
	if kind.Group == "" {
		root = "/api"
	}
	var list metav1.APIResourceList
	if err := c.discover(ctx, &list, root, kind.Group, kind.Version); err != nil {
		return metav1.APIResource{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range list.APIResources {
		if !strings.Contains(resource.Name, "/") {
			c.kinds[kind.GroupVersion().WithKind(resource.Kind)] = resource
		}
	}
	resource, known := c.kinds[kind]
	if !known {
		return resource, fmt.Errorf("%w: %s in %s", ErrUnknownKind, kind.Kind, kind.GroupVersion())
	}
	return resource, nil
}

// discover leaves into empty if the path is not served.
func (c *Cluster) discover(ctx context.Context, into any, path ...string) error {
	body, err := c.discovery.Get().AbsPath(path...).SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("discovering the cluster's kinds: %w", err)
	}
	return json.Unmarshal(body, into)
}

func (c *Cluster) cached(kind schema.GroupVersionKind) (metav1.APIResource, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	resource, known := c.kinds[kind]
	return resource, known
}

// forget is for a kind whose CRD may have gone, or come back with another scope or plural.
func (c *Cluster) forget(kind schema.GroupVersionKind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.kinds, kind)
}
