package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/client-go/util/cert"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/proc"
)

// startAndWarm starts the contender, unless it runs, and has it remediate one node.
// That is the one test of readiness that all of them share.
func (t *trial) startAndWarm(ctx context.Context) error {
	if t.process != nil {
		return nil
	}
	if err := t.start(ctx); err != nil {
		return err
	}
	_, err := t.fenceOne(ctx)
	return err
}

// prepareProduct gives it the chart's account and arguments, and these besides.
func (t *trial) prepareProduct(args ...string) (err error) {
	t.replica, err = t.cluster.NewReplica(sandbox.ReplicaOptions{Binary: t.programs.product, Args: append(args, "--agent-dir="+t.agentDir())})
	return err
}

func (t *trial) start(ctx context.Context) (err error) {
	if t.contender == product {
		err = t.startProduct()
	} else {
		err = t.startOther(ctx)
	}
	if err != nil {
		return err
	}
	ctx, t.release = context.WithCancel(ctx)
	go func(p *proc.Process) {
		if <-p.Done(); ctx.Err() == nil {
			t.abort(fmt.Errorf("the controller exited with %d:\n%s", p.ExitCode(), p.Tail()))
		}
	}(t.process)
	return nil
}

// kill is kill -9.
func (t *trial) kill() {
	t.release()
	t.process.Kill()
}

func (t *trial) startProduct() error {
	if t.replica == nil {
		if err := t.prepareProduct(); err != nil {
			return err
		}
	}
	if err := t.replica.Start(); err != nil {
		return err
	}
	t.process, t.logPath = t.replica.Process(), t.replica.LogPath
	return nil
}

// startOther gives the floor or FAR a service account too, because the API server
// does less for an administrator's requests and never queues them.
func (t *trial) startOther(ctx context.Context) error {
	if err := t.cluster.AddAccount(ctx, sandbox.Account{Namespace: namespace, Name: t.contender, ClusterRules: sandbox.Everything()}); err != nil {
		return err
	}
	token, err := t.cluster.Token(ctx, namespace, t.contender)
	if err != nil {
		return err
	}
	kubeconfig := filepath.Join(t.dir, "kubeconfig")
	if err := t.cluster.WriteKubeconfig(kubeconfig, token); err != nil {
		return err
	}
	binary := t.programs.floor
	if t.contender == far {
		binary = t.programs.far
		if err := writeServingCertificate(filepath.Join(t.dir, "k8s-webhook-server", "serving-certs")); err != nil {
			return err
		}
	}
	cmd := exec.Command(binary)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig, "DEPLOYMENT_NAMESPACE="+namespace, "TMPDIR="+t.dir, "PATH="+t.agentDir()+":"+os.Getenv("PATH"))
	t.logPath = filepath.Join(t.dir, "log")
	t.process, err = proc.Start(cmd, t.logPath)
	return err
}

// writeServingCertificate lets FAR start its webhook server. No contender's webhook is called.
func writeServingCertificate(dir string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
}
