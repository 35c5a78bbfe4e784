package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon/internal/app/clean"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
)

func cleanCommand() *cobra.Command {
	var yes, isDry bool
	verb := &cobra.Command{
		Use: "clean",
		Short: "Drop every workspace's records, saved files, held writes and private homes, " +
			"compiled WASM and waiting pods",
		Args: noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			state, err := settings.StateDir()
			if err != nil {
				return err
			}
			plan := clean.Survey(state)
			printCleanPlan(verb.OutOrStdout(), plan)
			if isDry {
				return nil
			}
			if len(plan.Losses) > 0 && !yes && canAsk() && !console.Confirm("Drop them?") {
				return exit.Failed(errors.New("nothing was dropped"))
			}
			dropped, err := plan.Apply()
			printDropped(verb.OutOrStdout(), dropped)
			return exit.Failed(err)
		},
	}
	verb.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask before dropping the only copy of something")
	verb.Flags().BoolVar(&isDry, "dry-run", false, "say what would be dropped, and drop nothing")
	return verb
}

// canAsk reports whether a person can see a question and answer it.
func canAsk() bool { return term.IsTerminal(console.Stdin) && term.IsTerminal(console.Stdout) }

func printCleanPlan(out io.Writer, plan *clean.Plan) {
	const mostNamed = 20
	fmt.Fprintf(out, "about to drop %s with %.1f MiB of saved files, and the private homes of %s\n",
		console.Plural(len(plan.Runs), "record"), float64(plan.Bytes)/(1<<20), console.Plural(plan.Homes, "workspace"))
	for _, loss := range plan.Losses[:min(len(plan.Losses), mostNamed)] {
		_ = console.Line(out, "  "+loss)
	}
	if more := len(plan.Losses) - mostNamed; more > 0 {
		fmt.Fprintf(out, "  and %s with the only copy of something\n", console.Plural(more, "older run"))
	}
}

func printDropped(out io.Writer, dropped clean.Dropped) {
	for _, home := range dropped.Kept {
		console.Say("cordon: kept " + home +
			", as a run there is starting, is still going or has work left to finish")
	}
	fmt.Fprintf(out, "dropped %d records, and the private homes of %d workspaces\n", dropped.Runs, dropped.Homes)
	if dropped.Held > 0 {
		fmt.Fprintln(out, "dropped", console.Plural(dropped.Held, "held write"))
	}
	sayNotes(dropped.Notes)
	if dropped.Pods > 0 {
		fmt.Fprintf(out, "ended %d pods that were waiting for a run\n", dropped.Pods)
	}
}
