// Package runs serves the subcommands that look at recorded runs: log, diff and undo.
//
// runs.go finds the runs, and rows.go puts them into words. report.go and shell.go have what `cordon run` and `cordon
// shell` need beyond the library.
package runs

import (
	"runtime/debug"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/runlog"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Scope says whose runs to list.
type Scope int

// The scopes.
const (
	OneWorkspace Scope = iota
	AllWorkspaces
)

// openRecords finds the runs of a workspace, or with "" of the current one.
func openRecords(workspace string) (undo.History, error) {
	state, err := settings.StateDir()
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

// List returns the runs, newest first. It leaves out any whose record cannot be read.
func List(workspace string, scope Scope) ([]runlog.Summary, error) {
	records, err := openRecords(workspace)
	if err != nil {
		return nil, err
	}
	var found []journal.Run
	if scope == AllWorkspaces {
		found = records.AllRuns()
	} else if found, err = records.Runs(); err != nil {
		return nil, err
	}
	list := []runlog.Summary{}
	for _, run := range found {
		if summary, err := undo.Summarize(run); err == nil {
			list = append(list, summary)
		}
	}
	return list, nil
}

// Find returns the run whose ID starts or ends with name, in any workspace.
func Find(name string) (runlog.Summary, error) {
	records, err := openRecords("")
	if err != nil {
		return runlog.Summary{}, err
	}
	run, err := records.Named(name)
	if err != nil {
		return runlog.Summary{}, err
	}
	summary, err := undo.Summarize(run)
	return summary, exit.Failed(err)
}

// Completions returns the IDs of the workspace's latest runs for a shell to offer, each with a tab and its command.
func Completions() []string {
	return completions(func(journal.Run, runlog.Summary) bool { return true })
}

// UndoableCompletions is Completions for only the runs that have changes to take back.
func UndoableCompletions() []string {
	return completions(func(run journal.Run, summary runlog.Summary) bool {
		return undo.HasLog(run) && !summary.Undone
	})
}

func completions(isWanted func(journal.Run, runlog.Summary) bool) (words []string) {
	const mostRead, mostOffered = 200, 20
	records, err := openRecords("")
	if err != nil {
		return nil
	}
	found, _ := records.Runs()
	for _, run := range found[:min(len(found), mostRead)] {
		summary, err := runlog.Summarize(run)
		if err != nil || !isWanted(run, summary) {
			continue
		}
		words = append(words, run.ID+"\t"+printable.Short(printable.CommandLine(summary.Command), 60))
		if len(words) == mostOffered {
			break
		}
	}
	return words
}

// SpareMemory has the garbage collector work harder once a run has changed very many files. Only a program that owns
// its process may ask for that.
func SpareMemory() { undo.SetGCTuning(undo.TuneGC) }

// OpenHistory is for a process that does nothing but a diff or an undo. Such a process has no sandboxed command to
// leave room for, so it spares memory only as it nears a limit.
func OpenHistory(workspace string) (*cordon.History, error) {
	const memoryLimit = 96 << 20
	undo.SetGCTuning(undo.LeaveGC)
	debug.SetMemoryLimit(memoryLimit)
	return cordon.OpenHistory(cordon.Options{Workspace: workspace})
}
