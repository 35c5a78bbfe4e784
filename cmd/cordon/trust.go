package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon"
)

func trustCommand() *cobra.Command {
	var options cordon.Options
	var yes, list, revoke, check, asJSON bool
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
				return printJSON(out, trust)
			case list:
				return listTrust(out, trust)
			case check:
				if err = trust.Err(); err != nil {
					say(err.Error())
				}
				return exitStatus(cordon.ExitCode(err))
			}
			if _, err := cordon.Load(options); err != nil {
				warn(err.Error())
			}
			return reviewTrust(out, trust, yes)
		},
	}
	verb.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	verb.Flags().BoolVar(&list, "list", false, "only list each file with its state and hash")
	verb.Flags().BoolVar(&asJSON, "json", false, "only list them, as JSON")
	verb.Flags().BoolVar(&check, "check", false, "only exit 126 if any is not approved")
	verb.Flags().BoolVar(&revoke, "revoke", false, "forget every approval for this workspace")
	once(verb.Flags(), &options.Workspace, "workspace", "look at `DIR` (default: the top of the git work tree)")
	verb.MarkFlagsMutuallyExclusive("yes", "list", "check", "revoke")
	verb.MarkFlagsMutuallyExclusive("yes", "json", "check", "revoke")
	return verb
}

func trustFailure(err error) error {
	if errors.Is(err, cordon.ErrConfig) {
		return err
	}
	return failed(err)
}

func listTrust(out io.Writer, trust *cordon.Trust) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, file := range trust.Files {
		fmt.Fprintf(table, "%s\t%s\t%s\n", file.State, cmp.Or(file.SHA256, "-"), file.Path)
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

func reviewTrust(out io.Writer, trust *cordon.Trust, yes bool) error {
	var pending []string
	for _, file := range trust.Files {
		if file.State != "approved" {
			pending = append(pending, file.Path)
			fmt.Fprintf(out, "%s: %s (%s)\n", file.State, file.Path, file.Reason)
			// The bar keeps a file's text from passing for Cordon's.
			for line := range strings.Lines(file.Review) {
				fmt.Fprint(out, "  | ", line)
			}
			fmt.Fprintln(out)
		}
	}
	switch printHidden(out, trust); {
	case len(trust.Files) == 0:
		fmt.Fprintln(out, "No file in", trust.Workspace, "is known to make a tool run code.")
		return nil
	case len(pending) == 0:
		fmt.Fprintln(out, "Nothing has changed in", trust.Workspace, "that is not approved.")
		return nil
	case !yes && !term.IsTerminal(0):
		return errors.New("there is no terminal to ask on, so nothing was approved; pass --yes to approve what is listed")
	}
	const mostNamed = 5
	what := strings.Join(pending[:min(len(pending), mostNamed)], ", ")
	if len(pending) > mostNamed {
		what += fmt.Sprintf(" and %d more", len(pending)-mostNamed)
	}
	if !yes && !confirm("Approve "+what+"?") {
		return failed(errors.New("nothing was approved"))
	} else if err := trust.Approve(); err != nil {
		return failed(err)
	}
	fmt.Fprintln(out, "Approved", what, "in", trust.Workspace+".")
	return nil
}

func confirm(question string) bool {
	fmt.Fprint(os.Stderr, question+" [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
