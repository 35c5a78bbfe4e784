package undo

import (
	"errors"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/journal"
)

// ErrForeignRun means that a range would include changes that the caller does not own.
var ErrForeignRun = errors.New("the range has another's changes")

// OpenRange opens the changes of first, of last, and of their workspace's runs between them. The set neither holds
// nor names a run that isOwn refuses. If such a run may have changed something, OpenRange fails with ErrForeignRun.
func OpenRange(first, last journal.Run, isOwn func(journal.Run) bool, paths []string, purpose Purpose) (*Set, error) {
	var runs []journal.Run
	for _, run := range slices.Backward(journal.Runs(last.RecordsDir)) {
		switch {
		case run.ID < first.ID || run.ID > last.ID:
		case isOwn(run):
			runs = append(runs, run)
		case mayHaveChanged(run):
			return nil, ErrForeignRun
		}
	}
	if !slices.Contains(runs, first) || !slices.Contains(runs, last) {
		return nil, noSuch("run %s did not follow run %s in its workspace", last.ID, first.ID)
	}
	set, err := openNamed(runs, paths, purpose)
	if err != nil {
		return nil, err
	}
	if whole, gaps := warmDuring(first); len(whole)+len(gaps) > 0 {
		set.Passed = []Left{{What: "a sandbox", Why: "it changed files between its commands in that time"}}
	}
	return set, nil
}

func mayHaveChanged(run journal.Run) bool {
	record, _ := run.Record()
	isUnknown := !record.Recorded && whyNotUndoable(run, record) != ""
	return HasLog(run) || record.Saved || record.ChangedCount+record.HeldCount > 0 || isUnknown
}

// IsRestorable reports whether the set has a change whose earlier state was saved.
func (set *Set) IsRestorable() bool {
	unsaved := set.unsavedFolders()
	hasHeld := len(set.held)+len(set.released) > 0
	return hasHeld || len(set.Refs()) > 0 || slices.ContainsFunc(set.names, func(name string) bool {
		if slices.Contains(unsaved, name) {
			return set.isNewFolder(name)
		}
		return !set.isLost(name, set.paths[name][0])
	})
}
