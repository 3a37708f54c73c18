package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/binaries"
)

// The product runs with the chart's arguments, accounts, roles and admission
// policies. They are read from its generated manifests, so the demo needs no helm.

// The chart's workloads, each of which has an account of the same name.
const (
	controllerName = "node-orchestrator"
	addonsName     = "node-orchestrator-addons"
	agentName      = "node-orchestrator-agent"
)

var manifests = sync.OnceValues(func() (objects []*unstructured.Unstructured, err error) {
	root, err := binaries.Root()
	if err != nil {
		return nil, err
	}
	for _, file := range []string{"controller.yaml", "addons.yaml", "agent.yaml"} {
		text, err := os.ReadFile(filepath.Join(root, "deploy", "manifests", file))
		if err != nil {
			return nil, err
		}
		for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
			var object *unstructured.Unstructured
			if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, err
			}
			if object != nil {
				objects = append(objects, object)
			}
		}
	}
	return objects, nil
})

// without drops those of the chart's flags that a test sets. A flag that takes a list would otherwise add to the chart's.
func without(chart, test []string) []string {
	name := func(arg string) string { flag, _, _ := strings.Cut(arg, "="); return flag }
	return slices.DeleteFunc(chart, func(arg string) bool {
		return slices.ContainsFunc(test, func(set string) bool { return name(set) == name(arg) })
	})
}

// chartArgs returns a workload's arguments, as a kubelet on that node would pass them.
func chartArgs(workload, node string) ([]string, error) {
	objects, err := manifests()
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		containers, _, _ := unstructured.NestedSlice(object.Object, "spec", "template", "spec", "containers")
		if object.GetName() != workload || len(containers) == 0 {
			continue
		}
		args, _, err := unstructured.NestedStringSlice(containers[0].(map[string]any), "args")
		for i, arg := range args {
			args[i] = strings.NewReplacer("$(POD_NAMESPACE)", Namespace, "$(NODE_NAME)", node).Replace(arg)
		}
		return args, err
	}
	return nil, fmt.Errorf("the manifests have no workload %s", workload)
}

// perNamespace reports that the chart repeats an object in each of secretNamespaces or addons.namespaces.
func perNamespace(object *unstructured.Unstructured) bool {
	return object.GetName() == "node-orchestrator-secrets" || object.GetName() == "node-orchestrator-impersonate"
}

// installAccess applies what the chart has of accounts, roles and admission policies.
func (c *Cluster) installAccess() error {
	objects, err := manifests()
	if err != nil {
		return err
	}
	for _, object := range objects {
		if kind := object.GetKind(); kind == "ServiceAccount" || strings.Contains(kind, "Role") || strings.Contains(kind, "AdmissionPolicy") {
			if err := c.apply(c.ctx, object); err != nil {
				return fmt.Errorf("apply %s %s: %w", kind, object.GetName(), err)
			}
		}
	}
	if err := c.AggregateRemediators(c.ctx); err != nil {
		return err
	}
	return c.openNamespace(c.ctx, metav1.NamespaceDefault)
}

// openNamespace does what naming it in the chart's secretNamespaces and addons.namespaces would.
func (c *Cluster) openNamespace(ctx context.Context, namespace string) error {
	objects, err := manifests()
	if err != nil {
		return err
	}
	for _, object := range objects {
		if perNamespace(object) {
			object = object.DeepCopy()
			object.SetNamespace(namespace)
			if err := c.apply(ctx, object); err != nil {
				return err
			}
		}
	}
	secrets := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}}
	return c.awaitRule(ctx, Account{Namespace: Namespace, Name: controllerName}, namespace, secrets)
}

// AggregateRemediators does the controller manager's work on the role that gathers
// the remediators' rules. Call it after publishing one in a cluster without Controllers.
func (c *Cluster) AggregateRemediators(ctx context.Context) error {
	roles := rbacclient.NewForConfigOrDie(c.Config).ClusterRoles()
	return Wait(ctx, func(ctx context.Context) error {
		gathering, err := roles.Get(ctx, "node-orchestrator-remediators", metav1.GetOptions{})
		if err != nil {
			return err
		}
		published, err := roles.List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&gathering.AggregationRule.ClusterRoleSelectors[0])})
		if err != nil {
			return err
		}
		gathering.Rules = nil
		for _, role := range published.Items {
			gathering.Rules = slices.Concat(gathering.Rules, role.Rules)
		}
		_, err = roles.Update(ctx, gathering, metav1.UpdateOptions{})
		return err
	})
}

// agentToken returns a token of the chart's agent account that names a node, as that of a pod on it does.
func (c *Cluster) agentToken(ctx context.Context, node string) (string, error) {
	request, err := c.Core.ServiceAccounts(metav1.NamespaceSystem).CreateToken(ctx, agentName, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: node}},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}

// ControllerTransport reaches the API server as the chart's controller account, for a test that stands in a replica's way.
func (c *Cluster) ControllerTransport(ctx context.Context) (http.RoundTripper, error) {
	config := rest.CopyConfig(c.Config)
	var err error
	if config.BearerToken, err = c.Token(ctx, Namespace, controllerName); err != nil {
		return nil, err
	}
	return rest.TransportFor(config)
}
