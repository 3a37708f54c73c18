package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/binaries"
)

const (
	addonName    = "disk-probe"
	addonFolder  = "test/demo/disk-probe/"
	addonAccount = "addon-installer"
)

func installAddon(ctx context.Context, s *stage) error {
	if err := s.cluster.AddAccount(ctx, sandbox.Account{Namespace: namespace, Name: addonAccount, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{"", "apps", "batch"}, Resources: []string{"configmaps", "services", "daemonsets", "jobs"},
		Verbs: []string{"get", "watch", "create", "patch", "delete"},
	}}}); err != nil {
		return err
	}
	replica, err := s.cluster.StartAddonReplica(ctx)
	if err != nil {
		return err
	}
	s.say("sandbox", "the add-on workflow runs in a process of its own, and will act as the service account %s", addonAccount)
	if err := s.playAddon(ctx); err != nil {
		return fmt.Errorf("%w\nThe add-on workflow's log ends with:\n%s", err, replica.Process().Tail())
	}
	return nil
}

func (s *stage) playAddon(ctx context.Context) error {
	if err := s.runAddonCommand(ctx, "install", addonFolder+"1.0.0", "--service-account", addonAccount, "-p", "INTERVAL=30"); err != nil {
		return err
	}
	if err := s.checkProbes(ctx, "1.0.0"); err != nil {
		return err
	}
	services := s.cluster.Core.Services(namespace)
	if _, err := services.Get(ctx, addonName+"-metrics", metav1.GetOptions{}); err != nil {
		return err
	}
	if err := s.runAddonCommand(ctx, "upgrade", addonName, addonFolder+"1.1.0"); err != nil {
		return err
	}
	if err := s.checkProbes(ctx, "1.1.0"); err != nil {
		return err
	}
	if _, err := services.Get(ctx, addonName+"-metrics", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return errors.Join(errors.New("the Service that 1.1.0 dropped was not pruned"), err)
	}
	s.say("kubernetes", "the Service that 1.1.0 dropped is pruned")
	return s.runAddonCommand(ctx, "status", addonName)
}

// runAddonCommand narrates one `orchestrator addon` command and its output.
func (s *stage) runAddonCommand(ctx context.Context, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, sandbox.Patience)
	defer cancel()
	args = append([]string{"addon"}, args...)
	cmd, err := s.cluster.Command(ctx, args...)
	if err != nil {
		return err
	}
	if cmd.Dir, err = binaries.Root(); err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	s.say("operator", "$ orchestrator %s", strings.Join(args, " "))
	if err := cmd.Start(); err != nil {
		return err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		s.say("", "  %s", lines.Text())
	}
	return cmd.Wait()
}

// checkProbes does not wait: the command must not have returned before this was so.
func (s *stage) checkProbes(ctx context.Context, version string) error {
	pods, err := s.cluster.Core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + addonName})
	if err != nil {
		return err
	}
	ready := 0
	for _, pod := range pods.Items {
		if sandbox.PodReady(&pod) && pod.Spec.Containers[0].Image == "simulated:"+version {
			ready++
		}
	}
	if ready != len(s.machines) {
		return fmt.Errorf("%s %s is ready on %d of %d nodes", addonName, version, ready, len(s.machines))
	}
	s.say("kubernetes", "%s %s is ready on all %d nodes", addonName, version, ready)
	return nil
}
