package main

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"node-orchestrator.dev/orchestrator/actions/fence"
	"node-orchestrator.dev/orchestrator/actions/ledger"
	"node-orchestrator.dev/orchestrator/actions/node"
	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/engine"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
)

// refuseEvery is how many writes of a remediation pass for each that fails, which gives the queue's back-off some work.
const refuseEvery = 101

// cluster is the API server, the nodes and their devices. It remembers nothing of a node that has left.
type cluster struct {
	crs                  *informers.Cache[*remediation.CR]
	nodes                *informers.Cache[*corev1.Node]
	crEvents, nodeEvents chan<- watch.Event

	mu              sync.Mutex
	hosts           map[string]*host
	version, writes int
}

// host is a failed machine. Its Node, its pod and its remediation have its name. Their values are never changed in place.
type host struct {
	node *corev1.Node
	cr   *remediation.CR
	pods []corev1.Pod
	// power lists the commands that its device has obeyed, and releasedAt counts those before its pods went.
	power      []fence.Action
	releasedAt int
	// changed holds a token after a write of cr.
	changed chan struct{}
}

func newCluster() *cluster {
	c := &cluster{hosts: map[string]*host{}, version: 1}
	c.crs, c.crEvents = newCache(remediation.Resource, &remediation.CR{}, informers.Options[*remediation.CR]{NodeOf: remediation.NodeOf})
	c.nodes, c.nodeEvents = newCache("nodes", &corev1.Node{}, informers.Options[*corev1.Node]{})
	return c
}

// lock takes the cluster's lock, and returns the host, or an empty one.
func (c *cluster) lock(name string) *host {
	c.mu.Lock()
	if h := c.hosts[name]; h != nil {
		return h
	}
	return &host{}
}

func (c *cluster) stamp(object metav1.Object) {
	c.version++
	object.SetResourceVersion(strconv.Itoa(c.version))
}

func (c *cluster) writeNode(h *host, change watch.EventType, n *corev1.Node) {
	c.stamp(n)
	h.node = n
	c.nodeEvents <- watch.Event{Type: change, Object: n.DeepCopy()}
}

func (c *cluster) writeCR(h *host, change watch.EventType, cr *remediation.CR) {
	c.stamp(cr)
	if h.cr = cr; cr.DeletionTimestamp != nil && len(cr.Finalizers) == 0 {
		h.cr, change = nil, watch.Deleted
	}
	c.crEvents <- watch.Event{Type: change, Object: cr.DeepCopy()}
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

func (c *cluster) GetRemediation(_ context.Context, key string) (*remediation.CR, error) {
	defer c.mu.Unlock()
	return c.lock(path.Base(key)).cr, nil
}

func (*cluster) ListRemediations(context.Context) ([]*remediation.CR, error) {
	return nil, errors.New("the only leader has no reason to list")
}

func (c *cluster) PatchMetadata(_ context.Context, cr *remediation.CR, checkpoint string, finalizers []string) (*remediation.CR, error) {
	return c.swap(cr, func(next *remediation.CR) {
		if next.Finalizers = finalizers; checkpoint != "" {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, own.CheckpointAnnotation, checkpoint)
		}
	})
}

func (c *cluster) PatchStatus(_ context.Context, cr *remediation.CR, status fencing.FenceAgentsRemediationStatus) (*remediation.CR, error) {
	return c.swap(cr, func(next *remediation.CR) { next.Status = status })
}

func (c *cluster) swap(base *remediation.CR, edit func(*remediation.CR)) (*remediation.CR, error) {
	h := c.lock(base.Name)
	defer c.mu.Unlock()
	if c.writes++; c.writes%refuseEvery == 0 {
		return nil, errors.New("the API server did not answer")
	}
	if h.cr == nil || h.cr.ResourceVersion != base.ResourceVersion {
		return nil, engine.ErrStale
	}
	next := h.cr.DeepCopy()
	edit(next)
	c.writeCR(h, watch.Modified, next)
	c.crs.Wrote(next)
	return next, nil
}

func (c *cluster) GetNode(_ context.Context, name string) (*corev1.Node, error) {
	defer c.mu.Unlock()
	return c.lock(name).node, nil
}

// GetNodeLease returns one that was last renewed long ago.
func (*cluster) GetNodeLease(context.Context, string) (*coordinationv1.Lease, error) {
	return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{}}}, nil
}

func (*cluster) GetSecret(context.Context, string, string) (*corev1.Secret, error) {
	return &corev1.Secret{Data: map[string][]byte{"--username": []byte("admin"), "--password": []byte("correct-horse-battery")}}, nil
}

func (*cluster) SupportsOutOfService(context.Context) (bool, error) { return true, nil }

// Mark also plays Kubernetes, which clears a node that is out of service.
func (c *cluster) Mark(_ context.Context, name, uid string, edit func(*node.Marks)) error {
	h := c.lock(name)
	defer c.mu.Unlock()
	if h.node == nil || string(h.node.UID) != uid {
		return node.ErrGone
	}
	next := h.node.DeepCopy()
	marks := node.Marks{Taints: next.Spec.Taints, Annotations: map[string]string{}}
	maps.Copy(marks.Annotations, next.Annotations)
	edit(&marks)
	next.Spec.Taints, next.Annotations = marks.Taints, marks.Annotations
	c.writeNode(h, watch.Modified, next)
	if slices.ContainsFunc(marks.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }) {
		h.release()
	}
	return nil
}

func (c *cluster) Pods(_ context.Context, name string) ([]corev1.Pod, error) {
	defer c.mu.Unlock()
	return slices.Clone(c.lock(name).pods), nil
}

func (c *cluster) ForceDelete(_ context.Context, pods []corev1.Pod) (node.Freed, error) {
	for i := range pods {
		c.lock(pods[i].Spec.NodeName).release()
		c.mu.Unlock()
	}
	return node.Freed{Deleted: len(pods)}, nil
}

// The soak's nodes have neither volumes nor kubelets.

func (*cluster) Volumes(context.Context, string) ([]node.Volume, error) { return nil, nil }

func (*cluster) StillAttached(context.Context, string, []node.Volume) ([]node.Volume, error) {
	return nil, nil
}

func (*cluster) KubeletAccepts(context.Context, *corev1.Node) bool                { return false }
func (*cluster) KubeletAnswers(context.Context, *corev1.Node, time.Duration) bool { return false }

func (h *host) release() {
	if h.pods != nil {
		h.pods, h.releasedAt = nil, len(h.power)
	}
}

// devices resolves as the product does, and answers each command itself.
type devices struct {
	*fence.Runner
	cluster *cluster
}

func (d devices) Run(ctx context.Context, command fence.Command) fence.Result {
	if command.Guard != nil {
		if err := command.Guard(ctx); err != nil {
			return fence.Result{Outcome: fence.NotRun, Untouched: true, Err: err}
		}
	}
	h := d.cluster.lock(path.Base(command.Device.Pinned["systems_uri"]))
	defer d.cluster.mu.Unlock()
	switch {
	case command.Action != fence.Status:
		h.power = append(h.power, command.Action)
		return fence.Result{Outcome: fence.OK}
	case len(h.power) > 0 && h.power[len(h.power)-1] == fence.Off:
		return fence.Result{Outcome: fence.OK, Power: fence.PowerOff}
	}
	return fence.Result{Outcome: fence.OK, Power: fence.PowerOn}
}

// document is the ledger's ConfigMap. The ledger uses it from one goroutine at a time.
type document struct {
	text    []byte
	version string
	writes  int
}

func (d *document) Load(context.Context) ([]byte, string, error) { return d.text, d.version, nil }

func (d *document) Save(_ context.Context, text []byte, version string) (string, error) {
	if version != d.version {
		return "", ledger.ErrConflict
	}
	d.writes++
	d.text, d.version = text, strconv.Itoa(d.writes)
	return d.version, nil
}
