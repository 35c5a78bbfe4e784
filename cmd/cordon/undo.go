package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/printable"
)

func undoCommand() *cobra.Command {
	var h history
	return h.register(&cobra.Command{
		Use:   "undo [RUN]",
		Short: "Put back what an undoable run changed (default: the latest)",
		Args:  atMostOneRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			run, record, err := h.undoable(args)
			if err != nil {
				return err
			}
			outcomes, err := run.Undo()
			kept := 0
			for _, outcome := range outcomes {
				if outcome.Problem != "" {
					kept++
					say("cordon: not restored: " + strings.TrimPrefix(outcome.Path, record.Workspace+"/") + " (" + outcome.Problem + ")")
				}
			}
			if err != nil {
				return failed(err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "restored %d of %d paths that run %s changed\n", len(outcomes)-kept, len(outcomes), run.ID)
			if dir := run.Displaced(); dir != "" {
				fmt.Fprintln(cmd.OutOrStdout(), "the files that this replaced are kept in", printable.Line(dir))
			}
			if kept > 0 {
				say("cordon: this stays the run to undo next; to undo an earlier one, name it as `cordon log` does")
				return exitStatus(statusFailed)
			}
			return nil
		},
	})
}
