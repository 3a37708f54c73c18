package main

import (
	"github.com/spf13/cobra"

	"node-orchestrator.dev/orchestrator/internal/service"
)

func addAdmissionFlags(run *cobra.Command, config *service.Config) {
	run.Flags().StringVar(&config.Admission.Addr, "admission-addr", "", "address of the admission webhook, which issues its own certificate (default: off)")
}
