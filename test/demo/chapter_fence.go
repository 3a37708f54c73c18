package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/test/sandbox"
)

func fenceByHand(ctx context.Context, s *stage) error {
	m, remediations := s.machines["rack-b-2"], s.cluster.Remediations(namespace)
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

	s.say("operator", "creates the FenceAgentsRemediation %s", m.Name)
	if _, err := remediations.Create(ctx, s.remediation(m.Name), metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := s.awaitMove(ctx, stranded); err != nil {
		return err
	}
	s.say("kubernetes", "the stranded pods are replaced, and all %d are running", webPods)
	if err := s.awaitConditions(ctx, m.Name, fencing.ConditionSucceeded, fencing.ConditionPowerRestored); err != nil {
		return err
	}
	if err := s.awaitNode(ctx, m, true); err != nil {
		return err
	}
	s.say("kubernetes", "%s is Ready with a new boot ID, and stays tainted while its remediation exists", m.Name)

	s.say("operator", "deletes the FenceAgentsRemediation")
	if err := remediations.Delete(ctx, m.Name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	if err := sandbox.Wait(ctx, func(ctx context.Context) error {
		if _, err := remediations.Get(ctx, m.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the remediation still exists"), err)
		}
		return s.healthy(ctx)
	}); err != nil {
		return err
	}
	if err := checkPower(); err != nil {
		return err
	}
	s.say("sandbox", "%s is back in service; the BMCs logged one power cycle for it, and nothing for the others", m.Name)
	return nil
}

// awaitConditions waits until these conditions of a remediation are all true.
func (s *stage) awaitConditions(ctx context.Context, name string, conditions ...string) error {
	remediations := s.cluster.Remediations(namespace)
	return sandbox.Wait(ctx, func(ctx context.Context) error {
		far, err := remediations.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, c := range conditions {
			if !meta.IsStatusConditionTrue(far.Status.Conditions, c) {
				return fmt.Errorf("%s is not true among %+v", c, far.Status.Conditions)
			}
		}
		return nil
	})
}
