package main

import (
	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/settings"
)

func initCommand() *cobra.Command {
	var workspace string
	var forUser bool
	verb := &cobra.Command{
		Use:   "init",
		Short: "Write a starter cordon.toml in the workspace",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) (err error) {
			var name string
			if forUser {
				name, err = settings.InitUser()
			} else {
				name, err = settings.InitWorkspace(workspace)
			}
			if err != nil {
				return err
			}
			_ = console.Line(verb.OutOrStdout(), "wrote "+name)
			return nil
		},
	}
	once(verb.Flags(), &workspace, "workspace", "write it in `DIR`")
	verb.Flags().BoolVar(&forUser, "user", false,
		"write your own config instead, which applies everywhere and may grant access")
	verb.MarkFlagsMutuallyExclusive("workspace", "user")
	return verb
}
