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
	"github.com/cordon/cordon/internal/app/reviews"
)

func reviewCommand() *cobra.Command {
	var options cordon.Options
	var yes, drop, asJSON bool
	verb := &cobra.Command{
		Use:                   "review [flags] [-- PATH...]",
		Short:                 "Show the writes to protected files that are held, and apply or drop them",
		Example:               "  cordon review\n  cordon review --yes -- .husky .git/config\n  cordon review --drop",
		DisableFlagsInUseLine: true,
		RunE: func(verb *cobra.Command, paths []string) error {
			if slices.Contains(paths, "") {
				return misused(verb, "an argument is empty")
			}
			out := verb.OutOrStdout()
			review, err := cordon.LoadReview(options, paths...)
			switch {
			case err != nil:
				return trustFailure(err)
			case asJSON:
				return console.JSON(out, review)
			case len(review.Held) == 0:
				fmt.Fprintln(out, "No write is held in", review.Workspace+".")
				return exit.Failed(review.Settle())
			case drop:
				report, err := review.Drop()
				return concludeReview(out, "dropped", report, err)
			}
			reviews.Print(out, review)
			if !yes && !confirmReview(review) {
				console.Say("cordon: nothing was applied; apply the writes with --yes, or drop them with --drop")
				return exit.Failed(review.Settle())
			}
			report, err := review.Apply()
			return concludeReview(out, "applied", report, err)
		},
	}
	flags := verb.Flags()
	flags.BoolVarP(&yes, "yes", "y", false, "apply them without asking")
	flags.BoolVar(&drop, "drop", false, "drop them, and leave the files as they are")
	flags.BoolVar(&asJSON, "json", false, "only list them, as JSON")
	once(flags, &options.Workspace, "workspace", "look at `DIR` (default: the top of the git work tree)")
	verb.MarkFlagsMutuallyExclusive("yes", "drop", "json")
	return verb
}

// confirmReview asks only if there is a terminal, and something to apply.
func confirmReview(review *cordon.Review) bool {
	count := 0
	for _, change := range review.Held {
		if change.Skip == "" {
			count++
		}
	}
	return count > 0 && canAsk() && console.Confirm("Apply "+console.Plural(count, "write")+"?")
}

func concludeReview(out io.Writer, done string, report *cordon.ReviewReport, err error) error {
	fmt.Fprintln(out, done, counted(report.Done, "write"))
	if report.Run != "" {
		fmt.Fprintln(out, "`cordon undo "+report.Run+"` takes that back")
	}
	sayNotes(report.Notes)
	for _, left := range slices.Concat(report.Skipped, report.Failed) {
		console.Say("cordon: still held: " + left.What + " (" + left.Why + ")")
	}
	if errors.Is(err, cordon.ErrStillHeld) {
		return exit.Status(exit.Failure)
	}
	return exit.Failed(err)
}

func heldPathCompletions() (names []string) {
	review, err := cordon.LoadReview(cordon.Options{})
	if err != nil {
		return nil
	}
	for _, change := range review.Held {
		names = append(names, reviews.FromHere(review.Workspace, change.Path)+"\t"+change.Status)
	}
	return names
}
