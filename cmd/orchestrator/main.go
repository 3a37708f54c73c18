// Command orchestrator keeps a Kubernetes cluster's nodes healthy.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"node-orchestrator.dev/orchestrator/internal/cli"
)

const defaultDataDir = "/var/lib/node-orchestrator"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills us.
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		exit := cli.Exit{Code: 1}
		errors.As(err, &exit)
		if err.Error() != "" {
			fmt.Fprintln(os.Stderr, "orchestrator:", err)
		}
		os.Exit(exit.Code)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "orchestrator",
		Short:         "Keep a Kubernetes cluster's nodes healthy, patched and equipped",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newRunCommand(), newDBCommand())
	for _, add := range []func(*cobra.Command){
		addAddonCommand, addNodeAgent, addBMC, addCheck, addExplain, addHistory, addPlan, addStatus, addUI, addTakeover, addUninstall, addVersion,
	} {
		add(root)
	}
	return root
}
