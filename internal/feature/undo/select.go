package undo

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
)

// Selection names the changes to show or to take back.
type Selection struct {
	// Run is "" for the latest run that changed something and is not undone. With Since, it is the end of the range.
	Run, Since string
	// Paths are real and absolute. With none, all changes are chosen.
	Paths []string
}

// ErrNoRun matches the error for a Selection that names nothing to show or to take back.
var ErrNoRun = errors.New("there is no such run")

type noRunError struct{ error }

func (noRunError) Is(target error) bool { return target == ErrNoRun }

func noSuch(format string, args ...any) error { return noRunError{fmt.Errorf(format, args...)} }

// History finds runs.
type History struct {
	stateDir  string
	workspace func() (string, error)
}

// NewHistory returns the history in a state directory. It calls workspace only for a selection that names no run.
func NewHistory(stateDir string, workspace func() (string, error)) (History, error) {
	if stateDir == "" {
		return History{}, errors.New("set HOME or XDG_STATE_HOME to say where the records are")
	}
	return History{hostfs.Resolve(stateDir).Path, workspace}, nil
}

// Runs returns the workspace's runs, newest first.
func (h History) Runs() ([]journal.Run, error) {
	workspace, err := h.workspace()
	if err != nil {
		return nil, noRunError{err}
	}
	return journal.Runs(journal.RecordsDir(h.stateDir, workspace)), nil
}

// AllRuns returns the runs of every workspace, newest first.
func (h History) AllRuns() []journal.Run { return journal.Runs(journal.RecordsDirs(h.stateDir)...) }

// Named returns the run whose name starts or ends with text, in any workspace.
func (h History) Named(text string) (journal.Run, error) {
	runs := slices.DeleteFunc(h.AllRuns(), func(run journal.Run) bool {
		return text == "" || (!strings.HasPrefix(run.ID, text) && !strings.HasSuffix(run.ID, text))
	})
	switch len(runs) {
	case 0:
		return journal.Run{}, noSuch("there is no run %q; `cordon log` lists them, and paths go after --", text)
	case 1:
		return runs[0], nil
	}
	return journal.Run{}, noSuch("%q fits %d runs; give more of the name", text, len(runs))
}

// Purpose says what a Set is opened for.
type Purpose bool

// With ToUndo, the runs must be over, and stay locked until the Set is closed.
const (
	ToShow Purpose = false
	ToUndo Purpose = true
)

// Select opens the chosen changes. The caller must close the Set.
func (h History) Select(selection Selection, purpose Purpose) (*Set, error) {
	if selection.Since != "" {
		return h.selectRange(selection, purpose)
	}
	if selection.Run == "" {
		return h.selectLatest(selection.Paths, purpose)
	}
	run, err := h.Named(selection.Run)
	if err != nil {
		return nil, err
	}
	return OpenRun(run, selection.Paths, purpose)
}

// openNamed is openSet for runs that the user named. It fails if no change is at the paths, which may be mistyped.
func openNamed(runs []journal.Run, paths []string, purpose Purpose) (*Set, error) {
	set, err := openSet(runs, paths, purpose)
	if err == nil && len(paths) > 0 && set.IsEmpty() && len(set.Gaps) == 0 {
		set.Close()
		return nil, noSuch("nothing was changed at those paths; `cordon diff --stat` lists what was")
	}
	return set, err
}

// OpenRun opens one run's changes. It fails if they cannot be known.
func OpenRun(run journal.Run, paths []string, purpose Purpose) (*Set, error) {
	if runlog.IsUndone(run) {
		return nil, noSuch("run %s has been undone; "+
			"to bring its changes back, undo the undo that `cordon log` lists", run.ID)
	}
	set, err := openNamed([]journal.Run{run}, paths, purpose)
	if err == nil && len(set.Gaps) > 0 {
		set.Close()
		return nil, errors.New(set.Gaps[0].What + ": " + set.Gaps[0].Why)
	}
	return set, err
}

// selectRange opens the runs from selection.Since up to selection.Run, or up to the latest.
func (h History) selectRange(selection Selection, purpose Purpose) (*Set, error) {
	first, err := h.Named(selection.Since)
	if err != nil {
		return nil, err
	}
	runs := slices.DeleteFunc(journal.Runs(first.RecordsDir), func(run journal.Run) bool { return run.ID < first.ID })
	if selection.Run != "" {
		last, err := h.Named(selection.Run)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(runs, last) {
			return nil, noSuch("run %s did not follow run %s in its workspace", last.ID, first.ID)
		}
		runs = runs[slices.Index(runs, last):]
	}
	slices.Reverse(runs)
	whole, gaps := warmDuring(first)
	set, err := openNamed(append(whole, runs...), selection.Paths, purpose)
	if err == nil {
		set.Gaps = append(set.Gaps, gaps...)
	}
	return set, err
}

// HasLog reports whether a run has logged any change.
func HasLog(run journal.Run) bool { return hostfs.Lstat(runlog.LogFile(run)).Mode != 0 }

// whyNotUndoable says why a run's changes cannot be shown or taken back, or returns "".
func whyNotUndoable(run journal.Run, record journal.Record) string {
	hasStarted := record.Backend != "" || record.Ended.IsZero()
	switch {
	case runlog.IsEvicted(run, record):
		return "what it saved has been dropped to make room"
	case record.Undoable, !hasStarted:
		return ""
	case record.Recorded || record.ChangedCount > 0:
		return "it ran with undo off, so nothing that it changed was saved"
	}
	return "its changes were not recorded, and nothing was saved"
}

// openSet builds a Set from runs of one workspace, which must be oldest first.
func openSet(runs []journal.Run, paths []string, purpose Purpose) (_ *Set, err error) {
	opened := new(Set)
	defer func() {
		if err != nil {
			opened.Close()
		}
	}()
	for _, run := range runs {
		opened.selected = append(opened.selected, run.ID)
	}
	waiting := loadHeld(runs[0].RecordsDir)
	for _, run := range runs {
		if err := opened.add(run, purpose, waiting); err != nil {
			return nil, err
		}
	}
	set := newSet(opened.Workspace, opened.logs)
	set.Runs = opened.Runs
	set.Gaps = opened.Gaps
	set.held, set.released = opened.held, opened.released
	set.release = opened.release
	set.hadNoSandbox = opened.hadNoSandbox
	set.later = sync.OnceValue(func() []*changeLog { return logsAfter(runs[0]) })
	set.narrow(paths)
	return set, nil
}

// add loads a run's log into the set, or adds a gap that says why it cannot.
func (set *Set) add(run journal.Run, purpose Purpose, waiting heldByRun) error {
	record, err := run.Record()
	if err != nil {
		if HasLog(run) {
			return err
		}
		return nil
	}
	set.Workspace = record.Workspace
	set.hadNoSandbox = set.hadNoSandbox || record.Backend == "none"
	if why := whyNotUndoable(run, record); why != "" {
		set.Gaps = append(set.Gaps, Left{What: "run " + run.ID, Why: why, isFinal: true})
		return nil
	}
	if !HasLog(run) {
		set.addHeld(run, waiting)
		return nil
	}
	if purpose == ToUndo && isWarm(run, record) {
		if hasOwnChanges(run, record) {
			set.Gaps = append(set.Gaps, warmGap(run, record))
		}
		return nil
	}
	phase := runLive
	if purpose == ToUndo || !run.IsLive() {
		phase = runOver
		release, err := run.Await()
		if err != nil {
			return err
		}
		if purpose == ToUndo {
			set.release = append(set.release, release)
		} else {
			defer release()
		}
	}
	log, err := load(run, record.Workspace, phase)
	if log != nil {
		set.Runs = append(set.Runs, run)
		set.logs = append(set.logs, log)
	}
	set.addHeld(run, waiting)
	return err
}

// logsAfter returns the logs of a workspace's later runs, oldest first.
func logsAfter(first journal.Run) (logs []*changeLog) {
	runs := journal.RunsWithFiles(first.RecordsDir)
	slices.SortFunc(runs, func(a, b journal.Run) int { return strings.Compare(a.ID, b.ID) })
	for _, run := range runs {
		if run.ID <= first.ID {
			continue
		}
		if log, _ := readLog(run); log != nil {
			logs = append(logs, log)
		}
	}
	return logs
}
