package fencing_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/remediation"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

var shortLease = []string{"--lease-duration", "6s"}

func awaitLeading(t *testing.T, replica *sandbox.Replica) {
	t.Helper()
	sandbox.Eventually(t, func(ctx context.Context) error {
		metrics, err := replica.Metrics(ctx)
		if err == nil && !strings.Contains(metrics, "orchestrator_leader 1") {
			err = errors.New("it does not lead")
		}
		return err
	})
}

func awaitMachine(t *testing.T, replica *sandbox.Replica, node string, present bool) {
	t.Helper()
	sandbox.Eventually(t, func(ctx context.Context) error {
		body, err := replica.Admin(ctx, "/api/v1/machines?node="+node)
		if err == nil && strings.Contains(string(body), node) != present {
			err = fmt.Errorf("present is not %v: %s", present, body)
		}
		return err
	})
}

func TestTwoReplicas(t *testing.T) {
	t.Parallel()
	l := newLab(t, sandbox.Options{CRDs: []string{"deploy/crds"}})
	t.Run("Rule08 the leader hands over rather than fence its own node", func(t *testing.T) { ownNode(t, l) })
	t.Run("F12 the standby has an empty or corrupt file", func(t *testing.T) { leaderDiesWhileOff(t, l) })
	t.Run("history survives a failover", func(t *testing.T) { historySurvives(t, l) })
}

func ownNode(t *testing.T, l *lab) {
	v := l.failed(t)
	leader := l.start(t, sandbox.ReplicaOptions{NodeName: v.Name})
	defer func() { must(t, leader.Stop()) }()
	v.apply()
	wantText(t, v.await(fencing.ConditionSucceeded, metav1.ConditionUnknown, "OwnNode"), "standby")
	v.wantCommands()

	standby := l.start(t, sandbox.ReplicaOptions{NodeName: "elsewhere"})
	v.awaitFenced()
	awaitLeading(t, standby)
	if text, err := leader.Metrics(t.Context()); err != nil || strings.Contains(text, `to="Fencing"`) {
		t.Error("the leader authorised its own fencing")
	}
	v.remove()
	must(t, standby.Stop())
}

func leaderDiesWhileOff(t *testing.T, l *lab) {
	leader := l.start(t, sandbox.ReplicaOptions{Args: shortLease})
	for _, spoil := range []func(*sandbox.Replica){
		func(r *sandbox.Replica) { must(t, r.WipeData()) },
		func(r *sandbox.Replica) { r.Kill(); corrupt(t, r) },
	} {
		awaitLeading(t, leader)
		standby := l.start(t, sandbox.ReplicaOptions{Args: shortLease})
		v := l.failed(t)
		v.cr.Spec.RemediationStrategy = fencing.OutOfServiceTaint // It stays off for as long as its pod is there.
		v.apply()
		v.awaitState(remediation.AwaitingEviction)
		spoil(standby)
		leader.Kill()
		must(t, standby.Start())
		must(t, l.Core.Pods(namespace).Delete(t.Context(), v.Name, *metav1.NewDeleteOptions(0)))
		v.awaitFenced()
		v.wantCommands(bmc.Off, bmc.On)
		v.remove()
		leader = standby
	}
	must(t, leader.Stop())
}

func historySurvives(t *testing.T, l *lab) {
	leader := l.start(t, sandbox.ReplicaOptions{})
	awaitLeading(t, leader)
	standby := l.start(t, sandbox.ReplicaOptions{})
	before := l.failed(t)
	before.apply()
	before.awaitFenced()
	before.remove()
	awaitMachine(t, leader, before.Name, false)

	// What is deleted while the standby is down leaves its store too.
	missed := l.failed(t)
	missed.apply()
	missed.awaitFenced()
	sandbox.Eventually(t, func(ctx context.Context) error {
		body, err := standby.Admin(ctx, "/api/v1/machines?node="+missed.Name)
		if err == nil && !strings.Contains(string(body), `"Succeeded"`) {
			err = fmt.Errorf("the standby has yet to see the end: %s", body)
		}
		return err
	})
	standby.Kill()
	missed.remove()
	must(t, standby.Start())
	awaitMachine(t, standby, missed.Name, false)

	// A clean stop tells the next leader that the command is dead. If it did
	// not, that would wait out a timeout far longer than the test's patience.
	during := l.failed(t)
	during.cr.Spec.Timeout = "1h"
	off := during.PauseAfter(bmc.Off)
	defer off.Resume()
	during.apply()
	during.reach(off)
	want, err := history(t.Context(), leader, before.Name)
	must(t, err)
	must(t, leader.Stop())
	during.awaitFenced()
	sandbox.Eventually(t, func(ctx context.Context) error {
		got, err := history(ctx, standby, before.Name)
		if err == nil && (len(want) < 8 || len(got) < len(want) || !slices.Equal(got[:len(want)], want)) {
			err = fmt.Errorf("the standby's history is %v, and the leader's was %v", got, want)
		}
		return err
	})
}

func TestDisruptionPolicy(t *testing.T) {
	t.Parallel()
	l := newLab(t, sandbox.Options{CRDs: []string{"deploy/crds"}})
	l.start(t, sandbox.ReplicaOptions{})
	t.Run("Rule09 control plane", func(t *testing.T) { controlPlane(t, l) })
	t.Run("Rule02 pause and budgets", func(t *testing.T) { budgets(t, l) })
}

func controlPlane(t *testing.T, l *lab) {
	var members []*victim
	for range 3 {
		members = append(members, l.healthy(t, sandbox.MachineOptions{ControlPlane: true}))
	}
	first, second := members[0], members[1]
	must(t, first.Fail(t.Context()))
	must(t, second.Fail(t.Context()))
	second.apply()
	message := second.await(fencing.ConditionSucceeded, metav1.ConditionUnknown, "QuorumAtRisk")
	wantText(t, message, own.ApproveQuorumRiskAnnotation)
	second.wantCommands()

	first.cr.Annotations = map[string]string{own.ApproveQuorumRiskAnnotation: "etcd runs elsewhere"}
	first.apply()
	for _, v := range []*victim{first, second} { // Once the first is back, the second needs no approval.
		v.awaitFenced()
		v.remove()
	}
}

func budgets(t *testing.T, l *lab) {
	setPolicy := func(fencingPolicy string) {
		must(t, l.Apply(t.Context(), []byte(`{"apiVersion": "node-orchestrator.dev/v1alpha1", "kind": "DisruptionPolicy",
			"metadata": {"name": "default"}, "spec": {"topologyKey": "`+sandbox.RackLabel+`", "fencing": `+fencingPolicy+`}}`)))
	}
	inRack := func(rack string) *victim {
		v := l.healthy(t, sandbox.MachineOptions{Rack: rack})
		must(t, v.Fail(t.Context()))
		return v
	}
	setPolicy(`{"pause": {"by": "the night shift", "reason": "power work in hall 2"}}`)
	must(t, l.replica.Restart()) // Otherwise the remediation's watch could outrun the policy's.
	first, neighbour, elsewhere := inRack("a"), inRack("a"), inRack("b")
	on := first.PauseBefore(bmc.On)
	first.apply()
	wantText(t, first.await(fencing.ConditionSucceeded, metav1.ConditionUnknown, "Paused"), "the night shift", "power work in hall 2")
	first.wantCommands()

	setPolicy(`{"maxConcurrentPerDomain": 1}`)
	first.reach(on)
	// A lost ledger is rebuilt from the records before anything is granted.
	must(t, l.Core.ConfigMaps(sandbox.Namespace).Delete(t.Context(), "node-orchestrator-ledger", metav1.DeleteOptions{}))
	neighbour.apply()
	elsewhere.apply()
	elsewhere.awaitFenced()
	neighbour.await(fencing.ConditionSucceeded, metav1.ConditionUnknown, "DomainBudgetExhausted")
	neighbour.wantCommands()
	on.Resume()
	first.awaitFenced()
	neighbour.awaitFenced()
}
