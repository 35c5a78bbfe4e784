package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/runs"
)

const runsWorkspaceUsage = "look at the runs in `DIR` (default: the top of the git work tree)"

func logCommand() *cobra.Command {
	var workspace string
	var asJSON, all bool
	verb := &cobra.Command{
		Use:   "log [RUN]",
		Short: "List this workspace's runs, or show one with its blocks, connections and changed files",
		Args:  atMostOneRun,
		RunE: func(verb *cobra.Command, args []string) error {
			out := verb.OutOrStdout()
			if len(args) == 1 {
				run, err := runs.Find(args[0])
				switch {
				case err != nil:
					return err
				case asJSON:
					return console.JSON(out, run)
				}
				return printRows(out, runs.Details(run))
			}
			scope := runs.OneWorkspace
			if all {
				scope = runs.AllWorkspaces
			}
			list, err := runs.List(workspace, scope)
			switch {
			case err != nil:
				return err
			case asJSON:
				return console.JSON(out, list)
			case len(list) == 0:
				console.Say("cordon: no runs are recorded here")
				return nil
			}
			return printRows(out, runs.Overview(list, scope))
		},
	}
	jsonFlag(verb, &asJSON)
	verb.Flags().BoolVar(&all, "all", false, "list the runs of every workspace")
	once(verb.Flags(), &workspace, "workspace", runsWorkspaceUsage)
	return verb
}

func printRows(out io.Writer, rows [][]string) error {
	table := console.NewTable(out)
	for _, row := range rows {
		table.Row(row...)
	}
	return table.Flush()
}

// selectionFlags say which changes diff and undo are about.
type selectionFlags struct{ workspace, since string }

func (f *selectionFlags) register(verb *cobra.Command) {
	verb.DisableFlagsInUseLine = true
	once(verb.Flags(), &f.since, "since", "take in `RUN` and all that followed it")
	once(verb.Flags(), &f.workspace, "workspace", runsWorkspaceUsage)
}

func (f *selectionFlags) open(verb *cobra.Command, args []string) (*cordon.History, cordon.Selection, error) {
	names, paths := splitAtDash(verb, args)
	selection := cordon.Selection{Since: f.since, Paths: paths}
	switch {
	case len(names) > 1:
		return nil, selection, misused(verb, "give at most one RUN, and paths after --")
	case slices.Contains(args, ""):
		return nil, selection, misused(verb, "an argument is empty")
	case len(names) == 1:
		selection.Run = names[0]
	}
	history, err := runs.OpenHistory(f.workspace)
	return history, selection, err
}

// selectionFailure tells a mistaken argument from a run that cannot be read.
func selectionFailure(err error) error {
	if errors.Is(err, cordon.ErrNoRun) {
		return err
	}
	return exit.Failed(err)
}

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
			if asStat {
				return printStat(verb.OutOrStdout(), history, selection)
			}
			return printPatch(verb.OutOrStdout(), history, selection)
		},
	}
	verb.Flags().BoolVar(&asStat, "stat", false, "list the changed files, with their numbers of lines")
	flags.register(verb)
	return verb
}

func printPatch(out io.Writer, history *cordon.History, selection cordon.Selection) error {
	changes, err := history.Diff(out, selection)
	if err != nil {
		return selectionFailure(err)
	}
	// A patch has no place for refs, so they go to standard error.
	for _, line := range gitLines(changes.Refs, changes.GitNotes) {
		console.Say("cordon: " + line)
	}
	sayNotes(changes.Notes)
	return nil
}

func printStat(out io.Writer, history *cordon.History, selection cordon.Selection) error {
	changes, err := history.Stat(selection)
	if err != nil {
		return selectionFailure(err)
	}
	table := console.NewTable(out)
	var added, deleted int
	for _, file := range changes.Files {
		lines := fmt.Sprintf("+%d -%d", file.Added, file.Deleted)
		if file.Binary {
			lines = "binary"
		} else if file.Note != "" {
			lines = file.Note
		}
		table.Row(file.Status, file.Path, lines)
		added += file.Added
		deleted += file.Deleted
	}
	files := len(changes.Files)
	for _, folder := range changes.Folders {
		table.Row("changed", folder.Path+"/", console.Plural(folder.Files, "file"))
		files += folder.Files
	}
	for _, line := range gitLines(changes.Refs, changes.GitNotes) {
		table.Row(line)
	}
	table.Row(fmt.Sprintf("%s, +%d -%d", console.Plural(files, "file"), added, deleted))
	err = table.Flush()
	sayNotes(changes.Notes)
	return exit.Failed(err)
}

func sayNotes(notes []string) {
	for _, note := range notes {
		console.Say("cordon: note: " + note)
	}
}

func undoCommand() *cobra.Command {
	var flags selectionFlags
	verb := &cobra.Command{
		Use:     "undo [RUN] [flags] [-- PATH...]",
		Short:   "Take back what a run changed (default: the latest that changed something)",
		Example: "  cordon undo\n  cordon undo -- src/app.js\n  cordon undo --since 673505",
		RunE: func(verb *cobra.Command, args []string) error {
			history, selection, err := flags.open(verb, args)
			if err != nil {
				return err
			}
			undone, err := history.Undo(selection)
			if undone == nil {
				return selectionFailure(err)
			}
			printUndo(verb.OutOrStdout(), undone)
			if !errors.Is(err, cordon.ErrLeft) {
				return exit.Failed(err)
			}
			if !undone.Done && selection.Run == "" && selection.Since == "" {
				console.Say("cordon: this stays the run to undo next; " +
					"to undo an earlier one, name it as `cordon log` does")
			}
			return exit.Status(exit.Failure)
		},
	}
	flags.register(verb)
	return verb
}

func printUndo(out io.Writer, undone *cordon.UndoReport) {
	tell := func(line string) { _ = console.Line(out, line) }
	restored := "restored " + counted(undone.Restored, "path")
	switch ids := undone.Undid; {
	case len(ids) == 0 && len(undone.Left) == 0:
		tell("that changed nothing, so there is nothing to take back")
	case len(ids) == 1:
		tell("run " + ids[0] + ": " + restored)
	case len(ids) > 1:
		tell(fmt.Sprintf("%d runs since %s: %s", len(ids), ids[0], restored))
	}
	if len(undone.Dropped) > 0 {
		tell("dropped " + counted(undone.Dropped, "held write"))
	}
	if len(undone.HeldAgain) > 0 {
		tell("held again for `cordon review`, " + counted(undone.HeldAgain, "write"))
	}
	for _, line := range gitLines(undone.Refs, undone.GitNotes) {
		tell(line)
	}
	if undone.Aside != "" {
		tell("the state directory is full, so what this replaced is kept in " + undone.Aside)
	} else if undone.Run != "" {
		tell("what this replaced is kept; `cordon undo " + undone.Run + "` brings it back")
	}
	sayNotes(undone.Notes)
	for _, left := range undone.Left {
		console.Say("cordon: not restored: " + left.What + " (" + left.Why + ")")
	}
}
