package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/warm"
)

// sandboxName checks the arguments of a verb that is about one warm sandbox.
func sandboxName(verb *cobra.Command, args []string) error {
	if err := exactlyOne("NAME")(verb, args); err != nil {
		return err
	}
	return warm.CheckName(args[0])
}

func openWarm(dir string) (config.Host, warm.Store, error) {
	host, err := config.CurrentHost(dir)
	if err != nil {
		return host, warm.Store{}, err
	}
	store, err := warm.Open(host)
	return host, store, unavailable(err)
}

// unavailable reports an error that kept a command from running.
func unavailable(err error) error {
	if err == nil {
		return nil
	} else if _, isShown := errors.AsType[*supervisor.Refusal](err); !isShown {
		say("cordon: " + err.Error())
	}
	if failure, ok := errors.AsType[*supervisor.Failure](err); ok {
		return exitStatus(failure.Status)
	}
	return exitStatus(supervisor.Unavailable)
}

func upCommand() *cobra.Command {
	var flags policyFlags
	spec := warm.Spec{Idle: warm.DefaultIdle}
	verb := &cobra.Command{
		Use:     "up NAME [flags]",
		Short:   "Start a warm sandbox, for many commands that share /tmp and servers",
		Example: "  cordon up dev --allow @npm\n  cordon exec dev -- npm test\n  cordon down dev",
		Args:    sandboxName,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if spec.Host, _, err = openWarm(""); err != nil {
				return err
			}
			spec.Sources = flags.sources()
			if spec.Sources.Workspace, err = config.FindWorkspace(spec.Host, spec.Sources.Workspace); err != nil {
				return err
			}
			warnings, err := warm.Start(args[0], spec)
			for _, warning := range warnings {
				warn(warning)
			}
			return unavailable(err)
		},
	}
	verb.Flags().Func("idle", "end it after `TIME` with no command running (default 30m)", func(value string) (err error) {
		spec.Idle, err = policy.ParseDuration(value)
		return err
	})
	flags.register(verb.Flags())
	return verb
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down NAME",
		Short: "End a warm sandbox, and all that runs in it",
		Args:  sandboxName,
		RunE: func(_ *cobra.Command, args []string) error {
			_, store, err := openWarm("/")
			if err != nil {
				return err
			}
			var lost error
			if client, err := store.Find(args[0]); err == nil {
				lost = client.Close(warn)
			}
			return cmp.Or(failed(store.Stop(args[0])), unavailable(lost))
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
			_, store, err := openWarm("/")
			if err != nil {
				return err
			}
			records, err := store.List()
			if err != nil {
				return failed(err)
			}
			for i := range records {
				records[i].Build, records[i].Workspace = "", printable.Line(records[i].Workspace)
			}
			if asJSON {
				return printJSON(verb.OutOrStdout(), append([]warm.Record{}, records...))
			}
			table := tabwriter.NewWriter(verb.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tPID\tUP\tIDLE LIMIT\tWORKSPACE")
			for _, r := range records {
				fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", r.Name, r.PID, brief(time.Since(r.Started)), brief(time.Duration(r.IdleSeconds*float64(time.Second))), r.Workspace)
			}
			return table.Flush()
		},
	}
	verb.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return verb
}

func brief(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Round(time.Second).String())
}

func keepWarmCommand() *cobra.Command {
	return &cobra.Command{Use: warm.Verb, Hidden: true, RunE: func(_ *cobra.Command, args []string) error { return warm.Serve(assemble.Supervisor(), args) }}
}
