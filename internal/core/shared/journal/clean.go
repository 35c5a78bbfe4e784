package journal

import (
	"errors"
	"path"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// IfIdle calls take while no run in a workspace is starting, going, or has a quarantine to do. take must be quick.
func IfIdle(recordsDir string, take func() error) (isIdle bool, err error) {
	const patience = 2 * time.Second
	// Most of the records can be looked at first, so that no start waits for that.
	checked := map[Run]bool{}
	isBusy := func() bool {
		for _, run := range Runs(recordsDir) {
			if !checked[run] && run.IsBusy() {
				return true
			}
			checked[run] = hostfs.Lstat(run.RecordFile()).Size > 0 // an empty one may be about to be locked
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
	return true, take()
}

// Clean drops those of some runs that are over, and returns how many that were.
func Clean(runs []Run) (dropped int, err error) {
	for _, run := range runs {
		isOver, removeErr := run.IfOver(run.Remove)
		if hostfs.IsAbsent(removeErr) {
			continue // another clean was quicker
		}
		err = errors.Join(err, removeErr)
		if isOver {
			dropped++
		}
	}
	return dropped, err
}
