package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

func whichCommand() *cobra.Command {
	var flags policyFlags
	verb := &cobra.Command{
		Use:     "which [flags] PROGRAM",
		Short:   "Find a program that is safe to run on the host: one that no repository or sandbox supplied",
		Example: `  "$(cordon which git)" status`,
		Args:    exactlyOne("PROGRAM"),
		RunE: func(verb *cobra.Command, args []string) error {
			policy, err := flags.loadAnywhere()
			if err != nil {
				return err
			}
			found, err := policy.LookPath(args[0])
			if err != nil {
				say("cordon: " + err.Error())
				return exitStatus(cordon.ExitCode(err))
			}
			_, err = fmt.Fprintln(verb.OutOrStdout(), printable.Line(found))
			return err
		},
	}
	flags.registerSome(verb.Flags(), func(key string) bool { return key == "filesystem.write" })
	return verb
}
