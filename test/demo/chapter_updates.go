package main

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	updates "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

const (
	updatedRack, canaryNode = "rack-a", "rack-a-1"
	policyName              = "os"
	goodVersion, badVersion = "1.21.0", "1.22.0"
)

const updatePolicy = `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 4, selector: {matchLabels: {app: web}}}
---
apiVersion: node-orchestrator.dev/v1alpha1
kind: NodeUpdatePolicy
metadata: {name: %s}
spec:
  selector: {matchLabels: {%s: %s}}
  maxUnavailable: 3
  canary: {selector: {matchLabels: {kubernetes.io/hostname: %s}}}
  soak: 1s
`

func rollOutUpdate(ctx context.Context, s *stage) error {
	checkPower := s.powerCheck()
	s.hosts = map[string]*sandbox.Host{}
	for i := range perRack {
		name := fmt.Sprintf("%s-%d", updatedRack, i+1)
		host, err := s.machines[name].AddHost(sandbox.HostOptions{})
		if err != nil {
			return err
		}
		host.Offer(goodVersion)
		if _, err := host.StartAgent(sandbox.AgentOptions{}); err != nil {
			return err
		}
		s.hosts[name] = host
	}
	s.say("sandbox", "%s runs a simulated Bottlerocket %s with the node agent, and version %s is released", updatedRack, s.hosts[canaryNode].Version(), goodVersion)
	s.say("operator", "applies a NodeUpdatePolicy: the canary %s first, then three nodes at a time, within the Deployment's disruption budget", canaryNode)
	if err := s.cluster.Apply(ctx, fmt.Appendf(nil, updatePolicy, policyName, sandbox.RackLabel, updatedRack, canaryNode)); err != nil {
		return err
	}
	_, err := s.awaitRollout(ctx, func(status updates.NodeUpdatePolicyStatus) bool {
		return status.Phase == "Idle" && status.Current == perRack
	})
	if err == nil {
		err = errors.Join(s.awaitCalm(ctx), checkPower(), s.checkHosts(1))
	}
	if err == nil {
		s.say("sandbox", "all of %s runs %s after one reboot each, and the health check fenced none of them", updatedRack, goodVersion)
	}
	return err
}

func haltBadUpdate(ctx context.Context, s *stage) error {
	checkPower := s.powerCheck()
	s.hosts[canaryNode].FailNextBoot(sandbox.OldVersion)
	s.say("sandbox", "version %s is released; it does not boot, so a host falls back to its old partition", badVersion)
	for _, host := range s.hosts {
		host.Offer(badVersion)
	}
	status, err := s.awaitRollout(ctx, func(status updates.NodeUpdatePolicyStatus) bool {
		return status.Phase == "Halted" && status.Waiting == perRack && len(status.BadVersions) == 1
	})
	if err != nil {
		return err
	}
	s.say("operator", "reads the policy: it is halted, because %s", meta.FindStatusCondition(status.Conditions, updates.ConditionHalted).Message)
	if err = errors.Join(s.awaitCalm(ctx), checkPower(), s.checkHosts(2)); err == nil {
		s.say("sandbox", "only the canary has tried %s, and that version stays barred", status.BadVersions[0].Version)
	}
	return err
}

// checkHosts is nil if all hosts run the good version, and all but the canary have rebooted once.
func (s *stage) checkHosts(canaryReboots int) (err error) {
	for name, host := range s.hosts {
		want := 1
		if name == canaryNode {
			want = canaryReboots
		}
		if host.Version() != goodVersion || host.Reboots() != want {
			err = errors.Join(err, fmt.Errorf("%s runs %s after %d reboots", name, host.Version(), host.Reboots()))
		}
	}
	return err
}

func (s *stage) awaitRollout(ctx context.Context, ok func(updates.NodeUpdatePolicyStatus) bool) (status updates.NodeUpdatePolicyStatus, err error) {
	err = sandbox.Wait(ctx, func(ctx context.Context) error {
		object, err := s.cluster.Dynamic.Resource(updates.GroupVersion.WithResource("nodeupdatepolicies")).Get(ctx, policyName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var policy updates.NodeUpdatePolicy
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &policy); err != nil {
			return err
		}
		if status = policy.Status; !ok(status) {
			return fmt.Errorf("the policy is %q: %+v", status.Phase, status.Nodes)
		}
		return nil
	})
	return status, err
}
