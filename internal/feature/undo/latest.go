package undo

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/journal"
)

// selectLatest comes back to a minor run only if no other has anything to take back.
func (h History) selectLatest(paths []string, purpose Purpose) (*Set, error) {
	runs, err := h.Runs()
	if err != nil {
		return nil, err
	}
	search := latestSearch{paths: paths, purpose: purpose, partlyUndone: map[string]bool{}}
	for _, run := range runs {
		set, err := search.try(run)
		if err != nil {
			return nil, err
		} else if set != nil {
			set.Passed = slices.Concat(search.unsaved, search.minor, background(runs))
			return set, nil
		}
	}
	passed := slices.Concat(search.unsaved, background(runs))
	switch {
	case search.latestMinor.ID != "":
		set, err := open([]journal.Run{search.latestMinor}, paths, purpose)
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

// latestSearch goes back through a workspace's runs.
type latestSearch struct {
	paths        []string
	purpose      Purpose
	partlyUndone map[string]bool
	// unsaved and minor each name the latest run of that kind that was passed over.
	unsaved, minor []Left
	latestMinor    journal.Run
}

// try returns nil for a run to pass over.
func (s *latestSearch) try(run journal.Run) (*Set, error) {
	record, _ := run.Record()
	for _, id := range record.Undoes {
		s.partlyUndone[id] = true
	}
	why := gapIn(run, record)
	switch {
	case record.ID == "", len(record.Undoes) > 0, run.IsUndone(), isWarm(run, record):
		return nil, nil
	case why != "" && record.Saves != "" && record.ChangedCount > 0 && len(s.paths) == 0:
		return nil, fmt.Errorf("run %s, the latest that changed something: %s; "+
			"name an earlier run, as `cordon log` does", run.ID, why)
	case why != "" && s.unsaved == nil:
		s.unsaved = []Left{{What: "run " + run.ID, Why: why}}
	}
	if why != "" || !HasLog(run) {
		return nil, nil
	} else if len(s.paths) == 0 {
		run = lastToChange(run)
	}
	set, err := open([]journal.Run{run}, s.paths, s.purpose)
	if err != nil || s.isWanted(run, set) {
		return set, err
	}
	set.Close()
	return nil, nil
}

func (s *latestSearch) isWanted(run journal.Run, set *Set) bool {
	if set.IsEmpty() {
		return false
	} else if len(s.paths) > 0 && s.partlyUndone[run.ID] {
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
