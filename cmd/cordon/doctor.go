package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/doctor"
	"github.com/cordon/cordon/internal/core/host/config"
)

func doctorCommand() *cobra.Command {
	var workspace string
	var asJSON bool
	verb := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host, this workspace and the installed agents, and say how to mend what is wrong",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			host, err := config.CurrentHost("")
			if err != nil {
				return err
			}
			findings, err := doctor.Examine(host, workspace)
			if err == nil && asJSON {
				err = printJSON(verb.OutOrStdout(), findings)
			} else {
				for _, finding := range findings {
					fmt.Fprintf(verb.OutOrStdout(), "%-8s %s: %s\n", finding.Level, finding.Topic, finding.Text)
				}
			}
			if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Problem }) {
				return exitStatus(statusFailed)
			}
			return err
		},
	}
	once(verb.Flags(), &workspace, "workspace", "check `DIR` (default: the top of the git work tree)")
	verb.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return verb
}
