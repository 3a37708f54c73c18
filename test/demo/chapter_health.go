package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	health "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

const (
	checkName = "workers"
	// unhealthyAfter stands in for the default of 300 s.
	unhealthyAfter = 6 * time.Second
)

const detection = `
apiVersion: node-orchestrator.dev/v1alpha1
kind: DisruptionPolicy
metadata: {name: default}
spec: {topologyKey: %s, maxUnhealthyPerDomain: 1}
---
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata: {name: %s}
spec:
  selector: {matchExpressions: [{key: node-role.kubernetes.io/worker, operator: Exists}]}
  minHealthy: 51%%
  unhealthyConditions: [{type: Ready, status: Unknown, duration: %s}]
  remediationTemplate: {apiVersion: %s, kind: FenceAgentsRemediationTemplate, namespace: %s, name: redfish}
`

func recoverHungMachine(ctx context.Context, s *stage) error {
	if err := s.watchNodes(ctx); err != nil {
		return err
	}
	m := s.machines["rack-b-2"]
	checkPower := s.powerCheck(m.Name)
	stranded, err := s.podsOn(ctx, m.Name)
	if err != nil {
		return err
	}

	m.Hang()
	s.say("sandbox", "%s hangs, with its power on and with the pods %s", m.Name, strings.Join(stranded, " and "))
	if err := s.awaitNode(ctx, m, false); err != nil {
		return err
	}
	s.say("kubernetes", "%s is NotReady after %s of silence, but nothing proves that its pods have stopped", m.Name, grace)
	if err := s.awaitMove(ctx, stranded); err != nil {
		return err
	}
	s.say("kubernetes", "the stranded pods are replaced, and all %d are running", webPods)
	if err := s.awaitNode(ctx, m, true); err != nil {
		return err
	}
	if err := errors.Join(s.awaitCalm(ctx), checkPower()); err != nil {
		return err
	}
	s.say("sandbox", "%s is back in service, and nobody was paged; the BMCs logged one power cycle for it, and nothing for the others", m.Name)
	return nil
}

func holdDeadRack(ctx context.Context, s *stage) error {
	const rack = "rack-a"
	checkPower := s.powerCheck()
	var cutOff []*sandbox.Machine
	for i := range perRack {
		cutOff = append(cutOff, s.machines[fmt.Sprintf("%s-%d", rack, i+1)])
		cutOff[i].Hang()
	}
	s.say("sandbox", "the switch of %s dies: its %d machines run on, but none can report", rack, perRack)
	status, err := s.awaitCheck(ctx, func(status health.NodeHealthCheckStatus) bool {
		return len(status.UnhealthyNodes) == perRack && strings.Contains(status.Reason, "domain "+rack+" is held")
	})
	if err != nil {
		return err
	}
	s.say("operator", "reads the check: %d of %d nodes are healthy, which minHealthy accepts, but remediation is %s",
		*status.HealthyNodes, *status.ObservedNodes, status.Reason)

	s.say("operator", "approves nothing, and replaces the switch")
	for _, m := range cutOff {
		m.Recover()
	}
	if err := errors.Join(s.awaitCalm(ctx), checkPower()); err != nil {
		return err
	}
	s.say("sandbox", "%s is back, and no BMC has received a command", rack)
	return nil
}

// watchNodes does the operator's one-time setup.
func (s *stage) watchNodes(ctx context.Context) error {
	template := fencing.FenceAgentsRemediationTemplate{
		TypeMeta:   metav1.TypeMeta{APIVersion: fencing.GroupVersion.String(), Kind: "FenceAgentsRemediationTemplate"},
		ObjectMeta: metav1.ObjectMeta{Name: "redfish", Namespace: namespace},
	}
	template.Spec.Template.Spec = s.fenceSpec()
	manifests, err := yaml.Marshal(template)
	if err != nil {
		return err
	}
	s.say("operator", "has applied a fencing template, a policy, and a NodeHealthCheck that gives a silent node %s", unhealthyAfter)
	manifests = fmt.Appendf(manifests, "---"+detection, sandbox.RackLabel, checkName, unhealthyAfter, fencing.GroupVersion, namespace)
	if err := s.cluster.Apply(ctx, manifests); err != nil {
		return err
	}
	return s.awaitCalm(ctx)
}

func (s *stage) awaitCheck(ctx context.Context, ok func(health.NodeHealthCheckStatus) bool) (status health.NodeHealthCheckStatus, err error) {
	err = sandbox.Wait(ctx, func(ctx context.Context) error {
		object, err := s.cluster.Dynamic.Resource(health.GroupVersion.WithResource("nodehealthchecks")).Get(ctx, checkName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var check health.NodeHealthCheck
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &check); err != nil {
			return err
		}
		if status = check.Status; !ok(status) {
			return fmt.Errorf("the check is %q: %s", status.Phase, status.Reason)
		}
		return nil
	})
	return status, err
}

// awaitCalm waits until the check counts every node as healthy, and the cluster agrees.
func (s *stage) awaitCalm(ctx context.Context) error {
	_, err := s.awaitCheck(ctx, func(status health.NodeHealthCheckStatus) bool {
		return status.Phase == "Enabled" && *status.HealthyNodes == len(s.machines)
	})
	if err != nil {
		return err
	}
	return sandbox.Wait(ctx, s.healthy)
}
