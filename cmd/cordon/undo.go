package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

func undoCommand() *cobra.Command {
	var flags selectionFlags
	return flags.register(&cobra.Command{
		Use:     "undo [RUN] [flags] [-- PATH...]",
		Short:   "Take back what a run changed (default: the latest that changed something)",
		Example: "  cordon undo\n  cordon undo -- src/app.js\n  cordon undo --since 673505",
		RunE: func(verb *cobra.Command, args []string) error {
			history, selection, err := flags.open(verb, args)
			if err != nil {
				return err
			}
			report, err := history.Undo(selection)
			if report == nil {
				return failedToSelect(err)
			}
			printUndo(verb.OutOrStdout(), report)
			if !errors.Is(err, cordon.ErrLeft) {
				return failed(err)
			} else if !report.Done && selection.Run == "" && selection.Since == "" {
				say("cordon: this stays the run to undo next; to undo an earlier one, name it as `cordon log` does")
			}
			return exitStatus(statusFailed)
		},
	})
}

func printUndo(out io.Writer, report *cordon.UndoReport) {
	tell := func(line string) { fmt.Fprintln(out, printable.Line(line)) }
	switch runs := report.Undid; {
	case len(runs) == 0 && len(report.Left) == 0:
		tell("that changed nothing, so there is nothing to take back")
	case len(runs) == 1:
		tell("run " + runs[0] + ": restored " + counted(report.Restored, "path"))
	case len(runs) > 1:
		tell(fmt.Sprintf("%d runs since %s: restored %s", len(runs), runs[0], counted(report.Restored, "path")))
	}
	for _, line := range gitLines(report.Refs, report.GitNotes) {
		tell(line)
	}
	if report.Aside != "" {
		tell("the state directory is full, so what this replaced is kept in " + report.Aside)
	} else if report.Run != "" {
		tell("what this replaced is kept; `cordon undo " + report.Run + "` brings it back")
	}
	for _, note := range report.Notes {
		say("cordon: note: " + note)
	}
	for _, left := range report.Left {
		say("cordon: not restored: " + left.What + " (" + left.Why + ")")
	}
}
