package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

const (
	namespace           = metav1.NamespaceDefault
	remediationResource = "fenceagentsremediations"
	recordingAgent      = "fence_bench"
)

// remediation is a reboot through the recording agent.
func (t *trial) remediation(node string, takes time.Duration) *fencing.FenceAgentsRemediation {
	return &fencing.FenceAgentsRemediation{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: node},
		Spec: fencing.FenceAgentsRemediationSpec{
			Agent: recordingAgent, RemediationStrategy: fencing.ResourceDeletion,
			SharedParameters: map[string]string{"--action": "reboot", "--records": t.recordDir(), "--takes": takes.String()},
			NodeParameters:   map[string]map[string]string{"--plug": {node: node}},
		},
	}
}

func (t *trial) create(ctx context.Context, cr *fencing.FenceAgentsRemediation) error {
	_, err := t.crs.Create(ctx, cr, metav1.CreateOptions{})
	return err
}

// timing counts from just before a remediation is created.
type timing struct{ toAgent, toSuccess time.Duration }

// fenceOne remediates the next node, with an agent that takes no time.
func (t *trial) fenceOne(ctx context.Context) (timing, error) {
	node := t.nextRecorded()
	cr, began := t.remediation(node, 0), time.Now()
	if err := t.create(ctx, cr); err != nil {
		return timing{}, err
	}
	return t.follow(ctx, node, began)
}

// follow waits for a node's remediation and verifies it.
func (t *trial) follow(ctx context.Context, node string, began time.Time) (timing, error) {
	done, err := t.outcomes.await(ctx, node)
	if err != nil {
		return timing{}, err
	}
	if err := t.verifyReleased(ctx, done, node); err != nil {
		return timing{}, err
	}
	machines, err := t.verifyPower(ctx)
	return timing{machines[node].firstStart.Sub(began), done.at.Sub(began)}, err
}

// verifyReleased reads the pods as they were at the very write that reported success.
func (t *trial) verifyReleased(ctx context.Context, done success, nodes ...string) error {
	options := metav1.ListOptions{ResourceVersion: done.resourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}
	if len(nodes) == 1 {
		options.FieldSelector = "spec.nodeName=" + nodes[0]
	}
	pods, err := t.core.Pods(metav1.NamespaceAll).List(ctx, options)
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if slices.Contains(nodes, pod.Spec.NodeName) {
			return fmt.Errorf("pod %s was still there when the remediation of %s had succeeded", pod.Name, pod.Spec.NodeName)
		}
	}
	return nil
}

// machine is what the recording agent has done to one.
type machine struct {
	firstStart        time.Time
	starts, cuts, ons int
}

func (t *trial) journalPath() string { return filepath.Join(t.recordDir(), "journal") }

func (t *trial) readJournal() (map[string]machine, error) {
	text, err := os.ReadFile(t.journalPath())
	machines := map[string]machine{}
	for entry := range strings.Lines(string(text)) {
		var nanoseconds int64
		var event, node string
		if _, err := fmt.Sscan(entry, &nanoseconds, &event, &node); err != nil {
			return nil, fmt.Errorf("the agent's journal has the line %q: %w", entry, err)
		}
		m := machines[node]
		switch event {
		case "start":
			if m.starts++; m.starts == 1 {
				m.firstStart = time.Unix(0, nanoseconds)
			}
		case "cut":
			m.cuts++
		case "on":
			m.ons++
		}
		machines[node] = m
	}
	return machines, err
}

// verifyPower waits until the power is back. Every machine that has been given to
// the recording agent so far must have been cut exactly once, and no other at all.
func (t *trial) verifyPower(ctx context.Context) (machines map[string]machine, err error) {
	err = sandbox.Wait(ctx, func(context.Context) error {
		if machines, err = t.readJournal(); err != nil {
			return err
		}
		for node, m := range machines {
			if m.ons != m.cuts {
				return fmt.Errorf("%s has been left off", node)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for node, m := range machines {
		if m.cuts > 0 && !t.recorded[node] {
			return nil, fmt.Errorf("%s was cut unasked", node)
		}
	}
	for node := range t.recorded {
		if cuts := machines[node].cuts; cuts != 1 {
			return nil, fmt.Errorf("%s was cut %d times", node, cuts)
		}
	}
	return machines, nil
}
