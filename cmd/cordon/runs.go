package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/config"
	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/journal"
)

// history finds the runs that log, diff and undo are about.
type history struct{ workspace string }

func stateDir() (string, error) {
	host, err := config.CurrentHost("/")
	if err == nil && host.StateDir() == "" {
		err = errors.New("set HOME or XDG_STATE_HOME to say where records and secrets are")
	}
	return hostfs.Resolve(host.StateDir()).Path, err
}

// runs returns the workspace's runs, or every workspace's, newest first.
func (h history) runs(all bool) ([]journal.Run, error) {
	state, err := stateDir()
	if err != nil || all {
		return journal.Runs(journal.Shelves(state)...), err
	}
	host, err := config.CurrentHost("")
	if err != nil {
		return nil, err
	}
	workspace, err := config.FindWorkspace(host, h.workspace)
	return journal.Runs(journal.Shelf(state, workspace)), err
}

// named returns the run whose name starts or ends with text, in any workspace.
func (h history) named(text string) (journal.Run, error) {
	runs, err := h.runs(true)
	runs = slices.DeleteFunc(runs, func(run journal.Run) bool {
		return text == "" || (!strings.HasPrefix(run.ID, text) && !strings.HasSuffix(run.ID, text))
	})
	switch {
	case err != nil:
		return journal.Run{}, err
	case len(runs) == 0:
		return journal.Run{}, fmt.Errorf("there is no run %q; `cordon log` lists them", text)
	case len(runs) > 1:
		return journal.Run{}, fmt.Errorf("%q fits %d runs; give more of the name", text, len(runs))
	}
	return runs[0], nil
}

// undoable returns the run that args name, else the workspace's latest that can be undone.
func (h history) undoable(args []string) (run journal.Run, record journal.Record, err error) {
	if len(args) == 0 {
		runs, err := h.runs(false)
		for _, run := range runs {
			if record, _ := run.Record(); record.Undoable && !run.IsUndone() && (record.Backend != "" || record.Ended.IsZero()) {
				return run, record, err
			}
		}
		return run, record, cmp.Or(err, errors.New("this workspace has no undoable run; start one with `cordon run --undoable`"))
	}
	if run, err = h.named(args[0]); err == nil {
		record, err = run.Record()
	}
	if err == nil && !record.Undoable {
		err = fmt.Errorf("run %s saved no files; only one started with --undoable does", run.ID)
	} else if err == nil && run.IsUndone() {
		err = fmt.Errorf("run %s has been undone", run.ID)
	}
	return run, record, err
}

func (h *history) register(cmd *cobra.Command) *cobra.Command {
	once(cmd.Flags(), &h.workspace, "workspace", "look at the runs in `DIR` (default: the top of the git work tree)")
	return cmd
}

// failed reports an error that is not the user's mistake.
func failed(err error) error {
	if err == nil {
		return nil
	}
	say("cordon: " + err.Error())
	return exitStatus(statusFailed)
}
