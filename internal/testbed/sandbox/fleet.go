package sandbox

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

const byNode = "node"

// fleet is the one watch of pods and nodes that all simulated kubelets share.
type fleet struct {
	pods, nodes cache.SharedIndexInformer

	mu       sync.Mutex
	machines map[string]*Machine
	fates    map[string]func(*corev1.Pod) Fate // by namespace
	files    map[string]map[string][]byte      // by namespace and path
	execPort int                               // 0 until files are served
}

func (c *Cluster) startFleet() (*fleet, error) {
	watch := func(resource string) cache.ListerWatcher {
		return cache.NewListWatchFromClient(c.Core.RESTClient(), resource, "", fields.Everything())
	}
	f := &fleet{
		machines: map[string]*Machine{},
		fates:    map[string]func(*corev1.Pod) Fate{},
		files:    map[string]map[string][]byte{},
		nodes:    cache.NewSharedIndexInformer(watch("nodes"), &corev1.Node{}, 0, nil),
		pods: cache.NewSharedIndexInformer(watch("pods"), &corev1.Pod{}, 0, cache.Indexers{
			byNode: func(obj any) ([]string, error) { return []string{obj.(*corev1.Pod).Spec.NodeName}, nil },
		}),
	}
	wake := func(obj any) { f.wake(obj.(*corev1.Pod).Spec.NodeName) }
	if _, err := f.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: wake, UpdateFunc: func(_, obj any) { wake(obj) },
	}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	c.onClose(cancel)
	go f.pods.RunWithContext(ctx)
	go f.nodes.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), f.pods.HasSynced, f.nodes.HasSynced) {
		return nil, errors.New("the cluster was closed")
	}
	return f, nil
}

func (f *fleet) add(m *Machine) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.machines[m.Name] = m
}

func (f *fleet) wake(node string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.machines[node]; m != nil {
		m.wake()
	}
}

func (f *fleet) podsOn(node string) []*corev1.Pod {
	objects, _ := f.pods.GetIndexer().ByIndex(byNode, node) // fails only on an unknown index
	pods := make([]*corev1.Pod, len(objects))
	for i, obj := range objects {
		pods[i] = obj.(*corev1.Pod)
	}
	return pods
}

func (f *fleet) node(name string) (*corev1.Node, bool) {
	obj, _, _ := f.nodes.GetStore().GetByKey(name)
	node, found := obj.(*corev1.Node)
	return node, found
}
