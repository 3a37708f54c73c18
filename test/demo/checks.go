package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// healthy is nil when every node is Ready and untainted, and every pod runs.
func (s *stage) healthy(ctx context.Context) error {
	nodes, err := s.cluster.Core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if !kube.Ready(&node) || len(node.Spec.Taints) > 0 {
			return fmt.Errorf("node %s: Ready is %t, taints are %v", node.Name, kube.Ready(&node), node.Spec.Taints)
		}
	}
	_, err = s.runningPods(ctx)
	return err
}

// runningPods returns the Deployment's pods, if all of them are ready.
func (s *stage) runningPods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := s.pods(ctx)
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, func(p corev1.Pod) bool { return !sandbox.PodReady(&p) })
	if len(pods) != webPods {
		return nil, fmt.Errorf("%d of %d pods are ready", len(pods), webPods)
	}
	return pods, nil
}

// awaitNode waits until the node's readiness is as given, in the machine's latest boot.
func (s *stage) awaitNode(ctx context.Context, m *sandbox.Machine, ready bool) error {
	return sandbox.Wait(ctx, func(ctx context.Context) error {
		node, err := s.cluster.Core.Nodes().Get(ctx, m.Name, metav1.GetOptions{})
		if err == nil && (kube.Ready(node) != ready || node.Status.NodeInfo.BootID != m.BootID()) {
			err = fmt.Errorf("node %s has not become Ready=%t", m.Name, ready)
		}
		return err
	})
}

// awaitMove waits until all pods run, and none of those that were on the node is left.
func (s *stage) awaitMove(ctx context.Context, stranded []string) error {
	return sandbox.Wait(ctx, func(ctx context.Context) error {
		pods, err := s.pods(ctx)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if slices.Contains(stranded, pod.Name) {
				return fmt.Errorf("pod %s has not been released", pod.Name)
			}
		}
		_, err = s.runningPods(ctx)
		return err
	})
}

// podsOn names the Deployment's pods on one node.
func (s *stage) podsOn(ctx context.Context, node string) ([]string, error) {
	pods, err := s.pods(ctx)
	var names []string
	for _, pod := range pods {
		if pod.Spec.NodeName == node {
			names = append(names, pod.Name)
		}
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("no pod runs on %s", node)
	}
	return names, err
}

// powerCheck returns a check that, from now on, the named machines go through
// one power cycle each and the others receive no command.
func (s *stage) powerCheck(cycled ...string) func() error {
	from := map[string]int{}
	for name, m := range s.machines {
		from[name] = len(m.Log())
	}
	return func() (err error) {
		for name, m := range s.machines {
			log := m.Log()[from[name]:]
			ok := len(log) == 0
			if slices.Contains(cycled, name) {
				ok = slices.Equal(log.Transitions(), []bmc.Action{bmc.Off, bmc.On})
			}
			if !ok {
				err = errors.Join(err, fmt.Errorf("the BMC of %s did not log what it should:\n%s", name, log))
			}
		}
		return err
	}
}
