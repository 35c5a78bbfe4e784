package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
)

func trustCommand() *cobra.Command {
	var options cordon.Options
	var approval approvalFlag
	var list, revoke, check, asJSON bool
	verb := &cobra.Command{
		Use:   "trust",
		Short: "Review and approve the workspace's files that can make a tool run code",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			out := verb.OutOrStdout()
			if revoke {
				if err := cordon.RevokeTrust(options); err != nil {
					return trustFailure(err)
				}
				fmt.Fprintln(out, "Nothing in this workspace is approved now.")
				return nil
			}
			trust, err := cordon.LoadTrust(options)
			switch {
			case err != nil:
				return trustFailure(err)
			case asJSON:
				return console.JSON(out, trust)
			case list:
				return listTrust(out, trust)
			case check:
				return exitWithVerdict(trust.Err())
			}
			if _, err := cordon.Load(options); err != nil {
				console.Warn(err.Error())
			}
			return reviewTrust(out, trust, approval)
		},
	}
	approval.register(verb)
	flags := verb.Flags()
	flags.BoolVar(&list, "list", false, "only list each file with its state and hash")
	flags.BoolVar(&asJSON, "json", false, "only list them, as JSON")
	flags.BoolVar(&check, "check", false, "only exit 126 if any is not approved")
	flags.BoolVar(&revoke, "revoke", false, "forget every approval for this workspace")
	once(flags, &options.Workspace, "workspace", "look at `DIR` (default: the top of the git work tree)")
	verb.MarkFlagsMutuallyExclusive("yes", "list", "check", "revoke")
	verb.MarkFlagsMutuallyExclusive("yes", "json", "check", "revoke")
	return verb
}

func trustFailure(err error) error {
	if errors.Is(err, cordon.ErrConfig) {
		return err
	}
	return exit.Failed(err)
}

func listTrust(out io.Writer, trust *cordon.Trust) error {
	table := console.NewTable(out)
	for _, file := range trust.Files {
		table.Row(file.State, cmp.Or(file.SHA256, "-"), file.Path)
	}
	err := table.Flush()
	printHidden(out, trust)
	return err
}

func printHidden(out io.Writer, trust *cordon.Trust) {
	for _, place := range trust.Hidden {
		fmt.Fprintf(out, "hidden text: %s:%d: %s\n", place.Path, place.Line, place.What)
	}
}

func reviewTrust(out io.Writer, trust *cordon.Trust, approval approvalFlag) error {
	var pending []string
	for _, file := range trust.Files {
		if file.State != "approved" {
			pending = append(pending, file.Path)
			fmt.Fprintf(out, "%s: %s (%s)\n", file.State, file.Path, file.Reason)
			console.Quote(out, file.Review)
			fmt.Fprintln(out)
		}
	}
	printHidden(out, trust)
	switch {
	case len(trust.Files) == 0:
		fmt.Fprintln(out, "No file in", trust.Workspace, "is known to make a tool run code.")
		return nil
	case len(pending) == 0:
		fmt.Fprintln(out, "Nothing has changed in", trust.Workspace, "that is not approved.")
		return nil
	}
	const mostNamed = 5
	what := strings.Join(pending[:min(len(pending), mostNamed)], ", ")
	if len(pending) > mostNamed {
		what += fmt.Sprintf(" and %d more", len(pending)-mostNamed)
	}
	if err := approval.ask("Approve " + what + "?"); err != nil {
		return err
	}
	if err := trust.Approve(); err != nil {
		return exit.Failed(err)
	}
	fmt.Fprintln(out, "Approved", what, "in", trust.Workspace+".")
	return nil
}

// approvalFlag is --yes, of a verb that asks the user to approve what it has listed.
type approvalFlag struct{ yes bool }

func (f *approvalFlag) register(verb *cobra.Command) {
	verb.Flags().BoolVarP(&f.yes, "yes", "y", false, "approve without asking")
}

// ask returns nil only if the user approves, by the flag or by an answer on the terminal.
func (f *approvalFlag) ask(question string) error {
	switch {
	case f.yes:
		return nil
	case !term.IsTerminal(console.Stdin):
		return errors.New("there is no terminal to ask on, so nothing was approved; " +
			"pass --yes to approve what is listed")
	case !console.Confirm(question):
		return exit.Failed(errors.New("nothing was approved"))
	}
	return nil
}
