package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon/internal/app/clean"
	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

func cleanCommand() *cobra.Command {
	var yes, isDry bool
	verb := &cobra.Command{
		Use:   "clean",
		Short: "Drop every workspace's records, saved files, quarantine and private homes, compiled WASM and waiting pods",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := stateDir()
			if err != nil {
				return err
			}
			out, plan := cmd.OutOrStdout(), clean.Survey(state)
			printCleanPlan(out, plan)
			if isDry {
				return nil
			} else if len(plan.Losses) > 0 && !yes && isInForeground() && !confirm("Drop them?") {
				return failed(errors.New("nothing was dropped"))
			}
			done, err := plan.Carry()
			for _, home := range done.Kept {
				say("cordon: kept " + home + ", as a run there is starting, is still going or has a quarantine to finish")
			}
			fmt.Fprintf(out, "dropped %d records, and the private homes of %d workspaces\n", done.Runs, done.Homes)
			if pods := kubernetes.Drain(state); pods > 0 {
				fmt.Fprintf(out, "ended %d pods that were waiting for a run\n", pods)
			}
			return failed(err)
		},
	}
	verb.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask before dropping the only copy of something")
	verb.Flags().BoolVar(&isDry, "dry-run", false, "say what would be dropped, and drop nothing")
	return verb
}

// isInForeground reports whether a person can see a question and answer it.
func isInForeground() bool { return term.IsTerminal(0) && term.IsTerminal(1) }

func printCleanPlan(out io.Writer, plan *clean.Plan) {
	const mostNamed = 20
	fmt.Fprintf(out, "about to drop %s with %.1f MiB of saved files, and the private homes of %s\n",
		plural(len(plan.Runs), "record"), float64(plan.Bytes)/(1<<20), plural(plan.Homes, "workspace"))
	for _, loss := range plan.Losses[:min(len(plan.Losses), mostNamed)] {
		fmt.Fprintln(out, "  "+printable.Line(loss))
	}
	if more := len(plan.Losses) - mostNamed; more > 0 {
		fmt.Fprintf(out, "  and %s with the only copy of something\n", plural(more, "older run"))
	}
}
