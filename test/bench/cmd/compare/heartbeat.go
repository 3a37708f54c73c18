package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"node-orchestrator.dev/orchestrator/test/bench/internal/fixture"
)

const (
	// statusPeriod is how often a kubelet reports a status that has not changed.
	statusPeriod = 5 * time.Minute
	leasePeriod  = 10 * time.Second
	// heartbeatSenders bounds the requests in flight of each kind. An API server that cannot keep up gets fewer heartbeats.
	heartbeatSenders = 16
)

// withHeartbeats stands in for the kubelets of all nodes but the first while during runs, and returns what it sent.
func (t *trial) withHeartbeats(ctx context.Context, during func() error) (requests, error) {
	if t.world.bare {
		return nil, during()
	}
	client := coordinationclient.NewForConfigOrDie(t.protobuf).Leases(corev1.NamespaceNodeLease)
	leases, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	if len(leases.Items) != t.world.nodes {
		return nil, fmt.Errorf("there are %d Leases for %d nodes", len(leases.Items), t.world.nodes)
	}
	// Requests in flight are left to finish, so that the counts match the API server's.
	beating, stop := context.WithCancel(ctx)
	var kinds sync.WaitGroup
	var statuses, renewals int
	kinds.Go(func() {
		statuses = t.beat(beating, statusPeriod, func(i int) error {
			_, err := t.core.Nodes().Patch(ctx, fixture.NodeName(i), types.StrategicMergePatchType, statusHeartbeat(), metav1.PatchOptions{FieldManager: "kubelet"}, "status")
			return err
		})
	})
	if t.leaseRate > 0 {
		// No contender watches these Leases, so more of them would only take the processor from it.
		period := max(leasePeriod, time.Duration(t.world.nodes)*time.Second/time.Duration(t.leaseRate))
		kinds.Go(func() {
			renewals = t.beat(beating, period, func(i int) error {
				lease := &leases.Items[i]
				lease.Spec.RenewTime = new(metav1.NowMicro())
				renewed, err := client.Update(ctx, lease, metav1.UpdateOptions{FieldManager: "kubelet"})
				if err == nil {
					*lease = *renewed
				}
				return err
			})
		})
	}
	err = during()
	stop()
	kinds.Wait()
	return requests{statusReport: statuses, leaseRenewal: renewals}, err
}

var (
	statusReport = request{"PATCH", "nodes/status", "200"}
	leaseRenewal = request{"PUT", "leases", "200"}
)

// beat calls send for each node but the first once in a period, evenly spread, and returns how often it did.
func (t *trial) beat(ctx context.Context, period time.Duration, send func(node int) error) (sent int) {
	// A node always goes through the same sender, so its heartbeats never overlap.
	var senders sync.WaitGroup
	defer senders.Wait()
	var queues [heartbeatSenders]chan int
	for i := range queues {
		queues[i] = make(chan int)
		defer close(queues[i])
		senders.Go(func() {
			for node := range queues[i] {
				if err := send(node); err != nil {
					t.abort(fmt.Errorf("a heartbeat failed: %w", err))
				}
			}
		})
	}
	nodes, began := t.world.nodes-1, time.Now()
	for ; ; sent++ {
		if sleep(ctx, time.Until(began.Add(period*time.Duration(sent)/time.Duration(nodes)))); ctx.Err() != nil {
			return sent
		}
		node := 1 + sent%nodes
		queues[node%heartbeatSenders] <- node
	}
}

func statusHeartbeat() []byte {
	var conditions []string
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeReady} {
		conditions = append(conditions, fmt.Sprintf(`{"type":%q,"lastHeartbeatTime":%q}`, kind, time.Now().UTC().Format(time.RFC3339)))
	}
	return fmt.Appendf(nil, `{"status":{"conditions":[%s]}}`, strings.Join(conditions, ","))
}
