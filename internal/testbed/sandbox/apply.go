package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/binaries"
)

// Apply applies YAML or JSON documents on the server side, refusing unknown
// fields. Objects with no namespace go to "default". It waits until CRDs are served.
func (c *Clients) Apply(ctx context.Context, manifests []byte) error {
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests), 4096)
	for {
		var obj *unstructured.Unstructured
		if err := decoder.Decode(&obj); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if obj == nil {
			continue // an empty document
		}
		if err := c.apply(ctx, obj); err != nil {
			return fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
}

// InstallCRDs applies every *.yaml in dir. A relative path starts at the root of the repository.
func (c *Clients) InstallCRDs(ctx context.Context, dir string) error {
	if !filepath.IsAbs(dir) {
		root, err := binaries.Root()
		if err != nil {
			return err
		}
		dir = filepath.Join(root, dir)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if len(files) == 0 {
		return fmt.Errorf("no *.yaml in %s", dir)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := c.Apply(ctx, data); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

func (c *Clients) apply(ctx context.Context, obj *unstructured.Unstructured) error {
	client, err := c.clientFor(ctx, obj.GroupVersionKind(), cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault))
	if err != nil {
		return err
	}
	applied, err := client.Apply(ctx, obj.GetName(), obj, metav1.ApplyOptions{FieldManager: "sandbox", Force: true})
	if err != nil || obj.GetKind() != "CustomResourceDefinition" {
		return err
	}
	group, _, _ := unstructured.NestedString(applied.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(applied.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedStringSlice(applied.Object, "status", "storedVersions")
	return Wait(ctx, func(ctx context.Context) error {
		client, err := c.clientFor(ctx, schema.GroupVersionKind{Group: group, Version: versions[0], Kind: kind}, "")
		if err == nil {
			_, err = client.List(ctx, metav1.ListOptions{Limit: 1})
		}
		return err
	})
}

func (c *Clients) clientFor(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (dynamic.ResourceInterface, error) {
	prefix := "/apis"
	if gvk.Group == "" {
		prefix = "/api"
	}
	var list metav1.APIResourceList
	if err := c.Core.RESTClient().Get().AbsPath(prefix, gvk.GroupVersion().String()).Do(ctx).Into(&list); err != nil {
		return nil, fmt.Errorf("discover %s: %w", gvk.GroupVersion(), err)
	}
	for _, r := range list.APIResources {
		if r.Kind != gvk.Kind || filepath.Base(r.Name) != r.Name {
			continue // another kind, or a subresource
		}
		client := c.Dynamic.Resource(gvk.GroupVersion().WithResource(r.Name))
		if r.Namespaced {
			return client.Namespace(namespace), nil
		}
		return client, nil
	}
	return nil, fmt.Errorf("the cluster does not serve %s", gvk)
}
