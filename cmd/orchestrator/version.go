package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by `make release`.
var version string

func addVersion(root *cobra.Command) {
	root.Version = cmp.Or(version, "(devel)")
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = cmp.Or(version, build.Main.Version, root.Version)
	}
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(command.OutOrStdout(), "orchestrator %s %s/%s\n", root.Version, runtime.GOOS, runtime.GOARCH)
			return err
		},
	})
}
