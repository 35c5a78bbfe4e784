package main

import (
	"errors"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/undo"
)

func stateDir() (string, error) {
	host, err := config.CurrentHost("/")
	if err == nil && host.StateDir() == "" {
		err = errors.New("set HOME or XDG_STATE_HOME to say where records and secrets are")
	}
	return hostfs.Resolve(host.StateDir()).Path, err
}

// recordsOf finds the runs of a workspace, or with "" of the current one.
func recordsOf(workspace string) (undo.History, error) {
	state, err := stateDir()
	if err != nil {
		return undo.History{}, err
	}
	return undo.NewHistory(state, func() (string, error) {
		host, err := config.CurrentHost("")
		if err != nil {
			return "", err
		}
		return config.FindWorkspace(host, workspace)
	})
}

func workspaceFlag(cmd *cobra.Command, into *string) {
	once(cmd.Flags(), into, "workspace", "look at the runs in `DIR` (default: the top of the git work tree)")
}

// selectionFlags say which changes diff and undo are about.
type selectionFlags struct{ workspace, since string }

func (f *selectionFlags) register(cmd *cobra.Command) *cobra.Command {
	cmd.DisableFlagsInUseLine = true
	once(cmd.Flags(), &f.since, "since", "take in `RUN` and all that followed it")
	workspaceFlag(cmd, &f.workspace)
	return cmd
}

func (f *selectionFlags) open(cmd *cobra.Command, args []string) (*cordon.History, cordon.Selection, error) {
	selection := cordon.Selection{Since: f.since}
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args, selection.Paths = args[:dash], args[dash:]
	}
	switch {
	case len(args) > 1:
		return nil, selection, misused(cmd, "give at most one RUN, and paths after --")
	case len(args) == 1 && args[0] == "", slices.Contains(selection.Paths, ""):
		return nil, selection, misused(cmd, "an argument is empty")
	case len(args) == 1:
		selection.Run = args[0]
	}
	// With a process to itself, this need spare memory only as that nears a limit.
	const memoryLimit = 96 << 20
	undo.SetGCTuning(undo.LeaveGC)
	debug.SetMemoryLimit(memoryLimit)
	history, err := cordon.OpenHistory(cordon.Options{Workspace: f.workspace})
	return history, selection, err
}

// failedToSelect tells a mistaken argument from a run that cannot be read.
func failedToSelect(err error) error {
	if errors.Is(err, cordon.ErrNoRun) {
		return err
	}
	return failed(err)
}

// failed reports an error that is not the user's mistake.
func failed(err error) error {
	if err == nil {
		return nil
	}
	say("cordon: " + err.Error())
	return exitStatus(statusFailed)
}
