// Package hostside is the supervisor's part in making a run undoable. It takes a checkpoint where no guard sees the
// writes, and afterwards seals the run's log of changes and warns of what was not saved. Start with New.
package hostside

import (
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/undo"
)

type saver struct {
	supervisor.SaverOptions
	hasCheckpoint bool
}

// New returns the saver of one sandbox. It touches no file.
func New(options supervisor.SaverOptions) supervisor.Saver { return &saver{SaverOptions: options} }

func (s *saver) TakeCheckpoint(run journal.Run, warn func(string)) (stop func(), err error) {
	workspace := s.Config.Workspace
	scope := undo.ScopeOf(s.Plan.Rules, s.Saves == journal.SavesAll)
	if !s.IsWalled {
		scope.Roots = []string{workspace}
		if gitDir := gitrepo.GitDir(workspace); gitDir != "" && hostfs.Lstat(gitDir+"/HEAD").Mode != 0 {
			scope.Roots = append(scope.Roots, gitrepo.CommonDir(gitDir))
		}
	}
	scope.Skip = append(scope.Skip, run.StateDir())
	scope.Workspace = workspace
	checkpoint, err := undo.TakeCheckpoint(run, scope, warn)
	if checkpoint == nil {
		return nil, err
	}
	s.hasCheckpoint = true
	return checkpoint.Stop, err
}

// OpenMounts opens the first of the writable folders.
func (s *saver) OpenMounts() (folders []string, fds []int) {
	const maxFolders = link.MaxFDs / 2
	for _, rule := range s.Plan.Rules {
		if rule.Kind != link.Guarded || len(fds) == maxFolders {
			continue
		}
		if fd, err := hostfs.OpenFolder(rule.Path); err == nil {
			folders = append(folders, rule.Path)
			fds = append(fds, fd)
		}
	}
	return folders, fds
}

func (s *saver) CollectChanges(
	record *journal.Live, reported supervisor.Reported, warn func(string),
) supervisor.Changes {
	// If nothing is saved, nothing is known of git's refs, so the list is not complete.
	isSaving := s.Saves != journal.SavesNone
	changes := supervisor.Changes{Recorded: reported.IsComplete && isSaving}
	changed := reported.Paths
	if record != nil && isSaving {
		result, err := s.seal(record.Run, warn)
		changes.Refs = result.Refs
		changes.GitNotes = result.GitNotes
		changes.Saved = result.Saved
		if !reported.IsComplete {
			changed = append(changed, result.Changed...)
			changes.Recorded = (err == nil || result.HasLog) && (s.hasCheckpoint || len(result.Folders) == 0)
		}
	}
	changes.Changed, changes.Folders = undo.Arrange(changed, s.Config.Workspace)
	return changes
}

// seal finishes a run's log, and makes room for it. It has warned of the error that it returns.
func (s *saver) seal(run journal.Run, warn func(string)) (undo.Result, error) {
	result, err := undo.Seal(run, s.Config.Origin)
	if err != nil {
		warn(fmt.Sprintf("cannot note the run's result (%v); undo will go by the files' times", err))
	}
	s.warnOfUnsavedFiles(result, warn)
	s.warnOfUnsavedFolders(result, warn)
	if result.HasLog {
		for _, loss := range undo.MakeRoom(run, result.Bytes) {
			warn(loss)
		}
	}
	return result, err
}

func (s *saver) relative(name string) string { return strings.TrimPrefix(name, s.Config.Workspace+"/") }

func (s *saver) warnOfUnsavedFiles(result undo.Result, warn func(string)) {
	const maxNamed = 5
	for _, name := range result.Unsaved[:min(len(result.Unsaved), maxNamed)] {
		warn(fmt.Sprintf("undo cannot restore %s, as it was too large to copy (over %d MiB); "+
			"--undoable saves such files too", s.relative(name), undo.MaxRewritten>>20))
	}
	if more := len(result.Unsaved) - maxNamed; more > 0 {
		warn(fmt.Sprintf("undo cannot restore %d more files; `cordon diff --stat` lists them", more))
	}
}

// What the workspace's memory stores about a dependency or build folder, before the folder's path.
const (
	warnedPrefix = "derived " // the user has been told that it is not saved
	builtPrefix  = "built "   // a sandbox made it
)

// warnOfUnsavedFolders warns once for each folder, since every build rewrites its own. It warns again if the folder is
// gone. A failure to remember only leads to another warning.
func (s *saver) warnOfUnsavedFolders(result undo.Result, warn func(string)) {
	memory := journal.NewMemory(s.RecordsDir)
	for _, folder := range result.Folders {
		switch {
		case folder.IsNew:
			_ = memory.Add(builtPrefix + folder.Path)
		case !folder.IsLost || memory.Has(builtPrefix+folder.Path):
		case !memory.Has(warnedPrefix+folder.Path) || hostfs.Lstat(folder.Path).Mode == 0:
			warn("undo cannot restore what the run changed in " + s.relative(folder.Path) +
				", a dependency or build folder; --undoable saves those too")
			_ = memory.Add(warnedPrefix + folder.Path)
		}
	}
}
