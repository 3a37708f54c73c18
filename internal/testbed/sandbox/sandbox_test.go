package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

const widgets = `
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
# nothing
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: first}}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSandbox(t *testing.T) {
	c := sandbox.ForTest(t, sandbox.Options{})
	t.Run("a CRD can be used as soon as it is applied", func(t *testing.T) {
		must(t, c.Apply(t.Context(), []byte(widgets)))
		if c.Apply(t.Context(), []byte("{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a}}")) == nil {
			t.Fatal("an unknown kind was applied")
		}
	})
	t.Run("a machine works only while alive", func(t *testing.T) { testMachine(t, c) })
	t.Run("a proxy breaks and heals", func(t *testing.T) { testProxy(t, c) })
}

func testMachine(t *testing.T, c *sandbox.Cluster) {
	ctx, pods := t.Context(), c.Core.Pods("default")
	m, err := c.AddMachine(ctx, sandbox.MachineOptions{Name: "a", Heartbeat: 50 * time.Millisecond})
	must(t, err)
	_, err = m.AddPod(ctx, "default", "app")
	must(t, err)
	sandbox.Eventually(t, func(ctx context.Context) error {
		if pod, err := pods.Get(ctx, "app", metav1.GetOptions{}); err != nil || !sandbox.PodReady(pod) {
			return errors.Join(errors.New("the pod is not ready"), err)
		}
		return nil
	})

	firstBoot := m.BootID()
	must(t, m.Fail(ctx))
	must(t, pods.Delete(ctx, "app", metav1.DeleteOptions{}))
	time.Sleep(300 * time.Millisecond)
	_, err = pods.Get(ctx, "app", metav1.GetOptions{})
	must(t, err)
	lease, err := c.Coordination.Leases(corev1.NamespaceNodeLease).Get(ctx, "a", metav1.GetOptions{})
	must(t, err)
	if time.Since(lease.Spec.RenewTime.Time) < time.Hour {
		t.Fatal("a hung machine renewed its Lease")
	}

	m.SetPower(false)
	m.SetPower(true)
	sandbox.Eventually(t, func(ctx context.Context) error {
		node, err := c.Core.Nodes().Get(ctx, "a", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if info := node.Status.NodeInfo; !kube.Ready(node) || info.BootID == firstBoot || info.SystemUUID != m.UUID {
			return fmt.Errorf("the node has not rebooted: %+v", node.Status)
		}
		if _, err := pods.Get(ctx, "app", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.New("the pod's deletion is not finished")
		}
		return nil
	})
}

func testProxy(t *testing.T, c *sandbox.Cluster) {
	p, err := c.NewProxy()
	must(t, err)
	config := rest.CopyConfig(c.Config)
	config.Host = "https://" + p.Addr()
	client := coreclient.NewForConfigOrDie(config)
	read := func(ctx context.Context) error {
		_, err := client.Namespaces().Get(ctx, sandbox.Namespace, metav1.GetOptions{})
		return err
	}
	for name, fault := range map[string]func(){"cut": p.Cut, "stalled": p.Stall} {
		sandbox.Eventually(t, read)
		fault()
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		if read(ctx) == nil {
			t.Errorf("a request crossed a %s link", name)
		}
		cancel()
		p.Heal()
	}
	sandbox.Eventually(t, read)
}
