package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/images"
)

func buildCommand() *cobra.Command {
	options := images.DefaultOptions()
	verb := &cobra.Command{
		Use:   "build",
		Short: "Make the image that a backend runs",
		Args:  noArguments,
		RunE:  runImageJob(images.Build, &options),
	}
	flags := verb.Flags()
	once(flags, &options.Backend, "backend", "build for the backend `NAME`: podman (the default) or microvm")
	imageFlags(flags, &options)
	once(flags, &options.Lock, "lock", "build from `FILE`, and not from the workspace's cordon.lock.json")
	flags.StringVar(&options.Suite, "suite", options.Suite, "microvm: use the Debian release `NAME`")
	once(flags, &options.Root, "root", "microvm: take the system from the tar archive `FILE`, and not from Debian")
	once(flags, &options.Kernel, "kernel",
		"microvm: take the kernel and its modules from `FILE`, a .deb or a tar archive")
	return verb
}

func lockCommand() *cobra.Command {
	var options images.Options
	verb := &cobra.Command{
		Use:   "lock",
		Short: "Choose what goes into the podman image, and write that to cordon.lock.json",
		Args:  noArguments,
		RunE:  runImageJob(images.Lock, &options),
	}
	imageFlags(verb.Flags(), &options)
	return verb
}

// imageFlags adds the flags that build and lock share.
func imageFlags(flags *pflag.FlagSet, options *images.Options) {
	request := &options.Policy
	flags.SortFlags = false
	flags.Func("cooldown", "take nothing that is younger than `DAYS` (default 14)",
		setsKey(request, "cooldown", "cooldown.days"))
	flags.StringArrayVar(&options.Packages, "package", nil, "also install the Debian package `NAME`")
	flags.StringArrayVar(&options.Mirrors, "mirror", nil, "get Debian's packages from `URL`")
	flags.Func("base", "start from the Debian `IMAGE`, whose tag may hold {date}",
		setsKey(request, "base", "image.base"))
	flags.BoolFunc("floating-base", "take a base that is too young, or of unknown age",
		setsKey(request, "floating-base", "image.floating_base"))
	flags.Func("ca-file", "also trust the roots in `FILE`", setsKey(request, "ca-file", "network.ca_files"))
	once(flags, &request.Options.Workspace, "workspace", workspaceUsage)
	once(flags, &request.Options.ConfigFile, "config", "also trust `FILE`")
}

func runImageJob(
	prepare func(images.Options) (*images.Job, error), options *images.Options,
) func(*cobra.Command, []string) error {
	return func(verb *cobra.Command, _ []string) error {
		verb.Flags().Visit(func(flag *pflag.Flag) { options.Given = append(options.Given, flag.Name) })
		job, err := prepare(*options)
		if err != nil {
			return err
		}
		console.WarnAll(job.Warnings)
		outcome, err := job.Run(os.Stderr)
		if err != nil {
			return err
		}
		return console.Line(verb.OutOrStdout(), outcome)
	}
}
