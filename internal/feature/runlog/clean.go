package runlog

import (
	"errors"
	"path"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// IfIdle calls act if no run in a workspace is starting, is in progress, or has a quarantine to do. act must be
// quick, as no run can start until it returns (see journal.LockOutClean).
func IfIdle(recordsDir string, act func() error) (isIdle bool, err error) {
	const patience = 2 * time.Second
	// Check the records once before taking the lock, so that starting runs wait only while new records are checked.
	checked := map[journal.Run]bool{}
	isBusy := func() bool {
		for _, run := range journal.Runs(recordsDir) {
			if !checked[run] && run.IsBusy() {
				return true
			}
			// An empty record may be about to be locked, so it must be checked again.
			checked[run] = hostfs.Lstat(run.RecordFile()).Size > 0
		}
		return false
	}
	if isBusy() {
		return false, nil
	}
	unlock, err := hostfs.LockWithin(path.Dir(recordsDir), patience)
	if errors.Is(err, hostfs.ErrLocked) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer unlock()
	if isBusy() {
		return false, nil
	}
	return true, act()
}

// Clean deletes the runs that are over, and returns how many it deleted.
func Clean(runs []journal.Run) (deleted int, err error) {
	for _, run := range runs {
		isOver, removeErr := run.IfOver(run.Remove)
		if hostfs.IsAbsent(removeErr) {
			continue // another clean was quicker
		}
		err = errors.Join(err, removeErr)
		if isOver {
			deleted++
		}
	}
	return deleted, err
}
