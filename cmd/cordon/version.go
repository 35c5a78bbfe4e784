package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/images"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and the hash of the podman image's inputs",
		Args:  noArguments,
		Run: func(verb *cobra.Command, _ []string) {
			fmt.Fprintf(verb.OutOrStdout(), "cordon %s %s/%s\n", version(), runtime.GOOS, runtime.GOARCH)
			if hash, found := images.Inputs(); found {
				fmt.Fprintln(verb.OutOrStdout(), "image inputs", hash)
			}
		},
	}
}

// release is set by the linker in a packaged binary. `go install` leaves the version in the build information.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
