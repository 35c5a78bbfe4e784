package supervisor

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/undo"
)

// What a run changes is saved by whoever performs its writes: the guard, or the host as a
// guest's changes come back. Where neither does, the supervisor takes a checkpoint first.

// Changes is what a command changed.
type Changes struct {
	// Changed paths start at the workspace, if they lie in it. Those in Folders come last.
	Changed  []string
	Folders  []journal.Folder
	Refs     []journal.RefChange
	GitNotes []string
	// Recorded is false if there may be more. Saved says that there is something to undo.
	Recorded, Saved bool
}

func (r Request) wantsSaved() journal.Saves {
	switch {
	case r.Undoable:
		return journal.SavesAll
	case r.Unlisted || r.outside != nil || !r.Config.Policy.On(policy.Undo):
		return journal.SavesNone
	}
	return journal.SavesMost
}

func (r *Run) savesInGuard() bool {
	return r.saves != journal.SavesNone && r.plan.Guarded && !r.traits.Bridged
}

// takeCheckpoint does nothing where the writes are seen one by one.
func (r *Run) takeCheckpoint() (err error) {
	if r.saves == journal.SavesNone || r.savesInGuard() || r.traits.Copies {
		return nil
	}
	err = unix.ENOSPC // nothing else leaves a run that saves with no record
	if r.record != nil {
		r.checkpoint, err = undo.TakeCheckpoint(r.record.Run, r.checkpointScope(), r.warn)
	}
	if err != nil {
		return fmt.Errorf("cannot save the workspace for undo, as no write guard runs here (%w); "+
			"make room in the state directory, as `cordon clean` does, or go without, by --no-undo", err)
	}
	return nil
}

func (r *Run) checkpointScope() undo.Scope {
	scope := undo.ScopeOf(r.plan.Rules, r.saves == journal.SavesAll)
	if !r.walled() {
		scope.Roots = []string{r.Config.Workspace}
		if gitDir := gitrepo.GitDir(r.Config.Workspace); gitDir != "" && hostfs.Lstat(gitDir+"/HEAD").Mode != 0 {
			scope.Roots = append(scope.Roots, gitrepo.CommonDir(gitDir))
		}
	}
	scope.Skip = append(scope.Skip, r.record.StateDir())
	scope.Workspace = r.Config.Workspace
	return scope
}

// openMounts returns a descriptor for each writable place that shares a disk with the records. With those, init
// can save by a link.
func (r *Run) openMounts() (roots []string, fds []int) {
	const most = link.MaxFDs / 2
	disk := hostfs.Lstat(r.recordsDir).Device
	for _, rule := range r.plan.Rules {
		if rule.Kind != link.Guarded || len(fds) == most || hostfs.Lstat(rule.Path).Device != disk {
			continue
		}
		if fd, err := hostfs.OpenFolder(rule.Path); err == nil {
			roots, fds = append(roots, rule.Path), append(fds, fd)
		}
	}
	return roots, fds
}

// collectChanges finishes a command's log. heard has the files that init or the host has named, which is all if
// isComplete.
func (r *Run) collectChanges(record *journal.Live, heard []string, isComplete bool, warn func(string)) Changes {
	// With nothing saved, nothing is known of git.
	changes := Changes{Recorded: isComplete && r.saves != journal.SavesNone}
	if record != nil && r.saves != journal.SavesNone {
		result, err := undo.Seal(record.Run, r.Config.Origin)
		if err != nil {
			warn(fmt.Sprintf("cannot note the run's result (%v); undo will go by the files' times", err))
		}
		changes.Refs, changes.GitNotes, changes.Saved = result.Refs, result.GitNotes, result.Saved
		if !isComplete {
			heard = append(heard, result.Changed...)
			changes.Recorded = (err == nil || result.HasLog) && (r.checkpoint != nil || len(result.Folders) == 0)
		}
		r.warnOfUnsaved(result, warn)
		if result.HasLog {
			for _, loss := range undo.MakeRoom(record.Run, result.Bytes) {
				warn(loss)
			}
		}
	}
	changes.Changed, changes.Folders = undo.Arrange(heard, r.Config.Workspace)
	return changes
}

// What is remembered of a derived folder: that its user knows it is not saved, and that a sandbox made it.
const toldFact, builtFact = "derived ", "built "

func (r *Run) warnOfUnsaved(result undo.Result, warn func(string)) {
	const mostNamed = 5
	short := func(name string) string { return strings.TrimPrefix(name, r.Config.Workspace+"/") }
	for _, name := range result.Unsaved[:min(len(result.Unsaved), mostNamed)] {
		warn(fmt.Sprintf("undo cannot restore %s, as it was too large to copy (over %d MiB); "+
			"--undoable saves such files too", short(name), undo.MaxRewritten>>20))
	}
	if more := len(result.Unsaved) - mostNamed; more > 0 {
		warn(fmt.Sprintf("undo cannot restore %d more files; `cordon diff --stat` lists them", more))
	}
	// Every build rewrites its folder, so that is said once, unless the folder is gone.
	memory := journal.NewMemory(r.recordsDir)
	for _, folder := range result.Folders {
		switch {
		case folder.IsNew:
			_ = memory.Add(builtFact + folder.Path) // it is only warned of, then
		case !folder.IsLost || memory.Has(builtFact+folder.Path):
		case !memory.Has(toldFact+folder.Path) || hostfs.Lstat(folder.Path).Mode == 0:
			warn("undo cannot restore what the run changed in " + short(folder.Path) +
				", a dependency or build folder; --undoable saves those too")
			_ = memory.Add(toldFact + folder.Path) // it is only said again
		}
	}
}
