package main

import "github.com/spf13/cobra"

func diffCommand() *cobra.Command {
	var h history
	return h.register(&cobra.Command{
		Use:   "diff [RUN]",
		Short: "Show what an undoable run changed (default: the latest)",
		Args:  atMostOneRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			run, record, err := h.undoable(args)
			if err != nil {
				return err
			}
			return failed(run.Diff(cmd.OutOrStdout(), record.Workspace))
		},
	})
}
