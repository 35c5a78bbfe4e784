package main

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

func diffCommand() *cobra.Command {
	var flags selectionFlags
	var asStat bool
	verb := &cobra.Command{
		Use:     "diff [RUN] [flags] [-- PATH...]",
		Short:   "Show what a run changed (default: the latest that changed something)",
		Example: "  cordon diff --stat\n  cordon diff --since 673505 -- src",
		RunE: func(verb *cobra.Command, args []string) error {
			history, selection, err := flags.open(verb, args)
			if err != nil {
				return err
			}
			var changes *cordon.Changes
			if asStat {
				changes, err = history.Stat(selection)
			} else {
				changes, err = history.Diff(verb.OutOrStdout(), selection)
			}
			if err != nil {
				return failedToSelect(err)
			}
			// A patch has no place for refs.
			if asStat {
				err = printStat(verb.OutOrStdout(), changes)
			} else {
				for _, line := range gitLines(changes.Refs, changes.GitNotes) {
					say("cordon: " + line)
				}
			}
			for _, note := range changes.Notes {
				say("cordon: note: " + note)
			}
			return failed(err)
		},
	}
	verb.Flags().BoolVar(&asStat, "stat", false, "list the changed files, with their numbers of lines")
	return flags.register(verb)
}

func printStat(out io.Writer, changes *cordon.Changes) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	files, added, deleted := len(changes.Files), 0, 0
	for _, file := range changes.Files {
		lines := fmt.Sprintf("+%d -%d", file.Added, file.Deleted)
		if file.Binary {
			lines = "binary"
		} else if file.Note != "" {
			lines = printable.Line(file.Note)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", file.Status, printable.Line(file.Path), lines)
		added, deleted = added+file.Added, deleted+file.Deleted
	}
	for _, folder := range changes.Folders {
		fmt.Fprintf(table, "changed\t%s/\t%s\n", printable.Line(folder.Path), plural(folder.Files, "file"))
		files += folder.Files
	}
	for _, line := range gitLines(changes.Refs, changes.GitNotes) {
		fmt.Fprintln(table, printable.Line(line))
	}
	fmt.Fprintf(table, "%s, +%d -%d\n", plural(files, "file"), added, deleted)
	return table.Flush()
}
