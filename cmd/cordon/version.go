package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/core/host/config"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and the hash of the podman image's inputs",
		Args:  noArguments,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "cordon %s %s/%s\n", version(), runtime.GOOS, runtime.GOARCH)
			if c, err := loadAnywhere(config.Sources{}); err == nil {
				if recipe, err := podman.New(c).Recipe(); err == nil && recipe != nil {
					fmt.Fprintln(cmd.OutOrStdout(), "image inputs", recipe.Inputs())
				}
			}
		},
	}
}

// release is set by the linker in a packaged binary. `go install` leaves the version in the build information.
var release string

func version() string {
	if release != "" {
		return release
	} else if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
