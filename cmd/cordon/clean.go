package main

import (
	"errors"
	"fmt"
	"path"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/config"
	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/journal"
	"github.com/cordon/cordon/internal/layout"
)

func cleanCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "clean",
		Short: "Drop every workspace's records, saved files, quarantine and private homes, compiled WASM and waiting pods",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := stateDir()
			if err != nil {
				return err
			}
			var runs, homes int
			busy := map[string]bool{}
			for _, shelf := range journal.Shelves(state) {
				dropped, kept, cleanErr := journal.Clean(shelf)
				runs, busy[path.Base(shelf)], err = runs+dropped, kept > 0, errors.Join(err, cleanErr)
			}
			dir := hostfs.Resolve(path.Join(state, layout.HomesDir)).Path
			entries, _, _ := hostfs.List(dir, 0)
			for _, entry := range entries {
				if busy[entry.Name()] {
					say("cordon: kept " + path.Join(dir, entry.Name()) + ", as a run there is still going or has a quarantine to finish")
				} else {
					homes, err = homes+1, errors.Join(err, hostfs.RemoveAll(path.Join(dir, entry.Name())))
				}
			}
			err = errors.Join(err, hostfs.RemoveAll(hostfs.Resolve(path.Join(state, config.WASMCache)).Path))
			fmt.Fprintf(cmd.OutOrStdout(), "dropped %d records, and the private homes of %d workspaces\n", runs, homes)
			if pods := kubernetes.Drain(state); pods > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "ended %d pods that were waiting for a run\n", pods)
			}
			return failed(err)
		},
	}
}
