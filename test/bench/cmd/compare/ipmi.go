package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

const (
	ipmiAgent  = "fence_ipmilan"
	ipmiDriver = "fence_builtin_ipmi"
	// ipmiNodes is the most that the step fences.
	ipmiNodes = 3
)

func ipmiStep() step {
	agent := line{work: "CR to workloads released on `ipmi_sim`, with `fence_ipmilan`", unit: "s", target: "1.7 times as fast as FAR"}
	driver := line{work: "The same, the product with its built-in driver", unit: "s", target: "10 times as fast as FAR"}
	return step{rows: []string{"ipmi"}, lines: []line{agent, driver}, measure: func(ctx context.Context, t *trial) error {
		if err := t.startAndWarm(ctx); err != nil {
			return err
		}
		// The first use fills caches: of the agent's metadata in the product, and of Secrets in FAR.
		first, err := t.fenceOverIPMI(ctx, ipmiAgent)
		if err != nil {
			return err
		}
		t.logf("the first use of %s, which does not count: %.2f s", ipmiAgent, first)
		took, err := t.fenceOverIPMI(ctx, ipmiAgent)
		if err != nil {
			return err
		}
		t.record(agent, took)
		if t.contender == product {
			if took, err = t.fenceOverIPMI(ctx, ipmiDriver); err != nil {
				return err
			}
		}
		t.record(driver, took)
		return nil
	}}
}

// fenceOverIPMI reboots the next node through an ipmi_sim of its own, and returns the seconds until Succeeded.
func (t *trial) fenceOverIPMI(ctx context.Context, agent string) (float64, error) {
	node := t.nextNode()
	machine := bmc.NewMachine(node)
	simulator, err := bmc.StartIPMI(machine)
	if err != nil {
		return 0, err
	}
	defer simulator.Close()
	const password, port = "--password", "--ipport"
	options := simulator.Params()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: node}, StringData: map[string]string{password: options[password]}}
	if _, err := t.core.Secrets(namespace).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		return 0, err
	}
	// FAR wants at least one option that is the node's own.
	byNode := map[string]map[string]string{port: {node: options[port]}}
	delete(options, password)
	delete(options, port)
	options["--action"] = "reboot"
	sleep(ctx, breather)

	began := time.Now()
	if err := t.create(ctx, &fencing.FenceAgentsRemediation{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec:       fencing.FenceAgentsRemediationSpec{Agent: agent, SharedParameters: options, NodeParameters: byNode, SharedSecretName: &node},
	}); err != nil {
		return 0, err
	}
	done, err := t.outcomes.await(ctx, node)
	if err != nil {
		return 0, err
	}
	if err := t.verifyReleased(ctx, done, node); err != nil {
		return 0, err
	}
	if err := t.awaitPowerRestored(ctx, node); err != nil {
		return 0, err
	}
	if log := machine.Log(); !slices.Equal(log.Transitions(), []bmc.Action{bmc.Off, bmc.On}) {
		return 0, fmt.Errorf("%s did not go off and on exactly once:\n%s", node, log)
	}
	return done.at.Sub(began).Seconds(), nil
}

// awaitPowerRestored waits for the product, which alone reports success before it powers the machine on.
func (t *trial) awaitPowerRestored(ctx context.Context, node string) error {
	if t.contender != product {
		return nil
	}
	return sandbox.Wait(ctx, func(ctx context.Context) error {
		cr, err := t.crs.Get(ctx, node, metav1.GetOptions{})
		if err == nil && !meta.IsStatusConditionTrue(cr.Status.Conditions, fencing.ConditionPowerRestored) {
			err = errors.New("the power of " + node + " has not been restored")
		}
		return err
	})
}
