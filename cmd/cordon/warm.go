package main

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/sandboxes"
	"github.com/cordon/cordon/internal/app/settings"
)

func upCommand() *cobra.Command {
	options := sandboxes.DefaultOptions()
	verb := &cobra.Command{
		Use:     "up NAME [flags]",
		Short:   "Start a warm sandbox, for many commands that share /tmp and servers",
		Example: "  cordon up dev --allow @npm\n  cordon exec dev -- npm test\n  cordon down dev",
		Args:    exactlyOne("NAME"),
		RunE: func(_ *cobra.Command, args []string) error {
			warnings, err := sandboxes.Up(args[0], options)
			console.WarnAll(warnings)
			return err
		},
	}
	verb.Flags().Func("idle", "end it after `TIME` with no command running (default 30m)",
		settings.DurationInto(&options.Idle))
	policyFlags(verb.Flags(), &options.Policy)
	return verb
}

func execCommand() *cobra.Command {
	var command sandboxes.Command
	verb := &cobra.Command{
		Use:   "exec NAME [flags] -- COMMAND [ARG...]\n  cordon exec NAME [flags] -c STRING",
		Short: "Run a command in a warm sandbox",
		Example: "  cordon exec dev -d -- npm run dev\n" +
			"  cordon exec dev -c 'curl -s localhost:3000 | head'",
		DisableFlagsInUseLine: true,
		RunE: func(verb *cobra.Command, args []string) error {
			flags := verb.Flags()
			// Parsing stopped at the sandbox's name. Flags may follow that, but not the program.
			if len(args) > 0 && verb.ArgsLenAtDash() != 0 {
				if err := flags.Parse(args[1:]); err != nil {
					return verb.FlagErrorFunc()(verb, err)
				}
			}
			if wantsHelp, _ := flags.GetBool("help"); wantsHelp {
				return verb.Help()
			}
			command.Argv = flags.Args()
			if len(args) == 0 || flags.Changed("command") == (len(command.Argv) > 0) {
				return misused(verb, "give a NAME, and either -- COMMAND [ARG...] or -c STRING")
			}
			return sandboxes.Exec(args[0], command)
		},
	}
	flags := verb.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&command.Script, "command", "c", "", scriptUsage)
	flags.BoolVarP(&command.Detach, "detach", "d", false,
		"leave it running, with no input or output, until the sandbox ends")
	flags.StringArrayVar(&command.Env, "env", nil, "pass the variable `NAME` in, or set it with NAME=VALUE")
	return verb
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down NAME",
		Short: "End a warm sandbox, and all that runs in it",
		Args:  exactlyOne("NAME"),
		RunE: func(_ *cobra.Command, args []string) error {
			lost, err := sandboxes.Down(args[0])
			// Both are printed, and the first decides the status.
			return exit.Status(cmp.Or(report(err), report(lost)))
		},
	}
}

func psCommand() *cobra.Command {
	var asJSON bool
	verb := &cobra.Command{
		Use:   "ps",
		Short: "List the warm sandboxes",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			list, err := sandboxes.List()
			if err != nil {
				return err
			}
			if asJSON {
				return console.JSON(verb.OutOrStdout(), list)
			}
			table := console.NewTable(verb.OutOrStdout())
			table.Row("NAME", "PID", "UP", "IDLE LIMIT", "WORKSPACE")
			for _, sandbox := range list {
				up := shortDuration(time.Since(sandbox.Started))
				idle := shortDuration(time.Duration(sandbox.IdleSeconds * float64(time.Second)))
				table.Row(sandbox.Name, strconv.Itoa(sandbox.PID), up, idle, sandbox.Workspace)
			}
			return table.Flush()
		},
	}
	jsonFlag(verb, &asJSON)
	return verb
}

// shortDuration writes "30m" for "30m0s".
func shortDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Round(time.Second).String())
}

// keepWarmCommand is the hidden verb that a warm sandbox's own process runs.
func keepWarmCommand() *cobra.Command {
	return &cobra.Command{
		Use: sandboxes.ProcessVerb, Hidden: true,
		RunE: func(_ *cobra.Command, args []string) error { return sandboxes.Serve(args) },
	}
}
