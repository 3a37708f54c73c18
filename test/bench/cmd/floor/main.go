// Command floor is the least that a controller of FenceAgentsRemediations can do, as a
// yardstick. For each new object it adds a finalizer and a taint, runs the agent's reboot,
// deletes the node's pods and writes one status. It stores nothing, checks nothing and
// exits at the first error, so it is of no use outside the benchmark.
//
// It reads KUBECONFIG, and finds agents in PATH.
package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
)

const (
	resource = "fenceagentsremediations"

	finalizerPatch = `{"metadata":{"finalizers":["` + fencing.Finalizer + `"]}}`
	// This replaces the node's other taints, which saves reading them.
	taintPatch  = `{"spec":{"taints":[{"key":"` + fencing.TaintKey + `","effect":"NoSchedule"}]}}`
	statusPatch = `{"status":{"conditions":[{"type":"Succeeded","status":"True","reason":"Done","message":"","lastTransitionTime":%q}]}}`

	// maxDeletions keeps the API server busy. Many more at once would have it turn some away for a second.
	maxDeletions = 64
)

type controller struct {
	core      coreclient.CoreV1Interface
	crs       rest.Interface
	deletions chan struct{}
}

func main() {
	c, err := connect()
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.crs, resource, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &fencing.FenceAgentsRemediation{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
			go func() {
				if err := c.remediate(ctx, object.(*fencing.FenceAgentsRemediation)); err != nil {
					log.Fatal(err)
				}
			}()
		}},
	})
	informer.RunWithContext(ctx)
}

func connect() (*controller, error) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	scheme := runtime.NewScheme()
	if err := fencing.AddToScheme(scheme); err != nil {
		return nil, err
	}
	custom := rest.CopyConfig(config)
	custom.APIPath, custom.GroupVersion = "/apis", &fencing.GroupVersion
	custom.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	c := &controller{deletions: make(chan struct{}, maxDeletions)}
	if c.crs, err = rest.RESTClientFor(custom); err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	c.core, err = coreclient.NewForConfig(config)
	return c, err
}

func (c *controller) remediate(ctx context.Context, cr *fencing.FenceAgentsRemediation) error {
	patch := func(body string, subresource ...string) error {
		return c.crs.Patch(types.MergePatchType).Namespace(cr.Namespace).Resource(resource).Name(cr.Name).
			SubResource(subresource...).Body([]byte(body)).Do(ctx).Error()
	}
	var marks errgroup.Group
	marks.Go(func() error { return patch(finalizerPatch) })
	marks.Go(func() error {
		_, err := c.core.Nodes().Patch(ctx, cr.Name, types.StrategicMergePatchType, []byte(taintPatch), metav1.PatchOptions{})
		return err
	})
	if err := marks.Wait(); err != nil {
		return err
	}
	if err := c.reboot(ctx, cr); err != nil {
		return err
	}
	if err := c.deletePods(ctx, cr.Name); err != nil {
		return err
	}
	return patch(fmt.Sprintf(statusPatch, time.Now().UTC().Format(time.RFC3339)), "status")
}

func (c *controller) reboot(ctx context.Context, cr *fencing.FenceAgentsRemediation) error {
	options := map[string]string{"--action": "reboot"}
	maps.Copy(options, cr.Spec.SharedParameters)
	for name, byNode := range cr.Spec.NodeParameters {
		options[name] = byNode[cr.Name]
	}
	if name := cr.Spec.SharedSecretName; name != nil {
		secret, err := c.core.Secrets(cr.Namespace).Get(ctx, *name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for name, value := range secret.Data {
			options[name] = string(value)
		}
	}
	var input bytes.Buffer
	for name, value := range options {
		fmt.Fprintf(&input, "%s=%s\n", strings.TrimPrefix(name, "--"), cmp.Or(value, "1"))
	}
	agent := exec.CommandContext(ctx, cr.Spec.Agent)
	agent.Stdin, agent.Stderr = &input, os.Stderr
	return agent.Run()
}

func (c *controller) deletePods(ctx context.Context, node string) error {
	pods, err := c.core.Pods(corev1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node, ResourceVersion: "0"})
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, pod := range pods.Items {
		c.deletions <- struct{}{}
		group.Go(func() error {
			defer func() { <-c.deletions }()
			return c.core.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		})
	}
	return group.Wait()
}
