package runlog

import "github.com/cordon/cordon/internal/core/shared/journal"

// IfIdle calls act while no run in a workspace is starting, is in progress, or has a quarantine to do.
func IfIdle(recordsDir string, act func() error) (isIdle bool, err error) {
	return journal.IfIdle(recordsDir, act)
}

// Clean deletes the runs that are over, and returns how many it deleted.
func Clean(runs []journal.Run) (deleted int, err error) { return journal.Clean(runs) }
