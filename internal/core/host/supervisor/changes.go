package supervisor

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/cordon/cordon/internal/core/shared/journal"
)

// Changes is what a command changed.
type Changes struct {
	// Changed paths are relative to the workspace, if they lie in it. Paths within Folders come last.
	Changed  []string
	Folders  []journal.Folder
	Refs     []journal.RefChange
	GitNotes []string
	// HostRuns has the changed files that a tool on the host will run.
	HostRuns []journal.HostRun
	// Recorded is false if more may have changed than is listed.
	Recorded bool
	// Saved says that there is something to undo.
	Saved bool
}

// Reported has the changed paths that init, or the host's copying back, has named.
type Reported struct {
	Paths []string
	// IsComplete means that nothing else changed.
	IsComplete bool
}

// ChangeList gathers the paths of Changed messages, up to a limit. It is safe for concurrent use.
type ChangeList struct {
	mu    sync.Mutex
	names []string
	size  int
}

// Add takes the text of a Changed message.
func (l *ChangeList) Add(batch, workspace string) {
	const maxBytes = 256 << 20
	l.mu.Lock()
	defer l.mu.Unlock()
	l.size += len(batch)
	if l.size > maxBytes {
		return
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(batch, "\x00"), "\x00") {
		l.names = append(l.names, strings.TrimPrefix(name, workspace+"/"))
	}
}

// Take returns the paths, and empties the list.
func (l *ChangeList) Take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	names := l.names
	l.names = nil
	return names
}

// savesInGuard reports whether the guard saves each file for undo before it changes the file.
func (s *Sandbox) savesInGuard() bool {
	return s.saves != journal.SavesNone && s.plan.Guarded && !s.transport.IsBridged()
}

// beginSaving connects undo. A file is saved by whoever writes it: the guard, or the host as it copies changes back.
// Where neither sees the writes, everything is saved beforehand in a checkpoint.
func (s *Sandbox) beginSaving() error {
	s.WatchHostRuns()
	s.ignored = s.plan.KeepIgnored(s.ctx)
	if s.supervisor.NewSaver == nil {
		return nil // checkFeatures has refused a run that saves
	}
	s.saver = s.supervisor.NewSaver(SaverOptions{
		Config: s.Config(), Plan: s.plan, IsWalled: s.isWalled(), RecordsDir: s.recordsDir, Saves: s.saves,
	})
	if s.saves == journal.SavesNone || s.savesInGuard() || s.HasCopies() {
		return nil
	}
	var err error = syscall.ENOSPC // only a full disk leaves a run that saves without a record
	if s.record != nil {
		s.stopCheckpoint, err = s.saver.TakeCheckpoint(s.record.Run, s.warn)
	}
	if err != nil {
		return fmt.Errorf("cannot save the workspace for undo, as no write guard runs here (%w); "+
			"make room in the state directory, as `cordon clean` does, or go without, by --no-undo", err)
	}
	return nil
}

// hostRunsWatch holds what is known from before the changes that are collected next.
type hostRunsWatch struct {
	mu   sync.Mutex
	find FindHostRuns
}

// WatchHostRuns notes what CollectChanges will compare with. A warm sandbox calls it again after each command.
func (s *Sandbox) WatchHostRuns() {
	if s.supervisor.WatchHostRuns == nil {
		return
	}
	find := s.supervisor.WatchHostRuns(WatchOptions{
		Config: s.Config(), RecordsDir: s.recordsDir, IsWalled: s.isWalled(),
		ListsChanges: s.plan.Guarded || s.HasCopies(),
	})
	s.hostRuns.mu.Lock()
	defer s.hostRuns.mu.Unlock()
	s.hostRuns.find = find
}

// CollectChanges returns what a command that has ended changed. record is the command's record, and may be nil.
func (s *Sandbox) CollectChanges(record *journal.Live, reported Reported, warn func(string)) (changes Changes) {
	if s.ignored != nil {
		for _, warning := range s.ignored.Report(reported.Paths) {
			warn(warning)
		}
	}
	if s.saver == nil {
		slices.Sort(reported.Paths)
		changes.Changed = slices.Compact(reported.Paths)
	} else {
		changes = s.saver.CollectChanges(record, reported, warn)
	}
	s.hostRuns.mu.Lock()
	defer s.hostRuns.mu.Unlock()
	if s.hostRuns.find != nil {
		changes.HostRuns = s.hostRuns.find(changes.Changed, reported.IsComplete)
	}
	if len(changes.HostRuns) > 0 {
		warn(describeHostRuns(changes.HostRuns))
	}
	return changes
}

func describeHostRuns(files []journal.HostRun) string {
	const mostNamed = 10
	var named []string
	for _, file := range files[:min(len(files), mostNamed)] {
		named = append(named, file.Path+" (run by "+file.RunBy+")")
	}
	if more := len(files) - mostNamed; more > 0 {
		named = append(named, fmt.Sprintf("and %d more, which --report lists", more))
	}
	return "check these changed files, as they run outside the sandbox: " + strings.Join(named, ", ")
}
