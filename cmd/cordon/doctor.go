package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/doctor"
	"github.com/cordon/cordon/internal/app/exit"
)

func doctorCommand() *cobra.Command {
	var workspace string
	var asJSON bool
	verb := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host, this workspace and the installed agents, and say how to mend what is wrong",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			findings, err := doctor.Examine(workspace)
			if err != nil {
				return err
			}
			if asJSON {
				err = console.JSON(verb.OutOrStdout(), findings)
			} else {
				for _, finding := range findings {
					fmt.Fprintf(verb.OutOrStdout(), "%-8s %s: %s\n", finding.Level, finding.Topic, finding.Text)
				}
			}
			isProblem := func(finding doctor.Finding) bool { return finding.Level == doctor.Problem }
			if err == nil && slices.ContainsFunc(findings, isProblem) {
				return exit.Status(exit.Failure)
			}
			return err
		},
	}
	once(verb.Flags(), &workspace, "workspace", "check `DIR` (default: the top of the git work tree)")
	jsonFlag(verb, &asJSON)
	return verb
}
