package undo

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
)

// selectLatest opens the latest run that changed something. It picks a minor run only if there is no other.
func (h History) selectLatest(paths []string, purpose Purpose) (*Set, error) {
	runs, err := h.Runs()
	if err != nil {
		return nil, err
	}
	search := latestSearch{paths: paths, purpose: purpose, partlyUndone: map[string]bool{}}
	if len(runs) > 0 {
		search.waiting = loadHeld(runs[0].RecordsDir)
	}
	for _, run := range runs {
		set, err := search.try(run)
		if err != nil {
			return nil, err
		}
		if set != nil {
			set.Passed = slices.Concat(search.unsaved, search.minor, busyWarmSandboxes(runs))
			return set, nil
		}
	}
	passed := slices.Concat(search.unsaved, busyWarmSandboxes(runs))
	switch {
	case search.latestMinor.ID != "":
		set, err := openSet([]journal.Run{search.latestMinor}, paths, purpose)
		if err == nil {
			set.Passed = passed
		}
		return set, err
	case len(passed) > 0:
		return nil, errors.New(passed[0].What + ": " + passed[0].Why)
	case len(paths) > 0:
		return nil, noSuch("no run in this workspace has a change to take back at those paths")
	}
	return nil, noSuch("no run in this workspace has a change to take back; `cordon log` lists them")
}

// latestSearch is the state of selectLatest, as it goes back through a workspace's runs.
type latestSearch struct {
	paths        []string
	purpose      Purpose
	partlyUndone map[string]bool
	waiting      heldByRun
	// unsaved and minor each name the latest run of that kind that was passed over.
	unsaved, minor []Left
	latestMinor    journal.Run
}

// try opens a run if it is the one to select, and returns nil if it is to be passed over.
func (s *latestSearch) try(run journal.Run) (*Set, error) {
	record, _ := run.Record()
	for _, id := range record.Undoes {
		s.partlyUndone[id] = true
	}
	why := whyNotUndoable(run, record)
	switch {
	case record.ID == "", len(record.Undoes) > 0, runlog.IsUndone(run), isWarm(run, record):
		return nil, nil
	case why != "" && record.Saves != "" && record.ChangedCount > 0 && len(s.paths) == 0:
		return nil, fmt.Errorf("run %s, the latest that changed something: %s; "+
			"name an earlier run, as `cordon log` does", run.ID, why)
	case why != "" && s.unsaved == nil:
		s.unsaved = []Left{{What: "run " + run.ID, Why: why}}
	}
	if why != "" || (!HasLog(run) && s.waiting[run.ID] == nil) {
		return nil, nil
	}
	if len(s.paths) == 0 && HasLog(run) {
		run = lastToChange(run)
	}
	set, err := openSet([]journal.Run{run}, s.paths, s.purpose)
	if err != nil || s.isWanted(run, set) {
		return set, err
	}
	set.Close()
	return nil, nil
}

// isWanted reports whether a run has something left to take back, and is not minor.
func (s *latestSearch) isWanted(run journal.Run, set *Set) bool {
	if set.IsEmpty() {
		return false
	}
	if len(set.held) > 0 {
		return true
	}
	if len(s.paths) > 0 && s.partlyUndone[run.ID] {
		return slices.ContainsFunc(set.plan(), func(t *task) bool { return !t.isQuiet })
	}
	isMinor, what := set.isMinor()
	if isMinor && s.latestMinor.ID == "" {
		s.latestMinor = run
	}
	if isMinor && what != "" && s.minor == nil {
		s.minor = []Left{{What: "run " + run.ID, Why: what}}
	}
	return !isMinor
}
