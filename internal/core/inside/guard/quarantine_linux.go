package guard

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// quarantine keeps track of the protected files in the work tree of a repository that this run made. The command may
// write those, so that `git clone` works, and they are moved out of the workspace when it ends. The supervisor moves
// them, except in a warm sandbox.
type quarantine struct {
	caller   *notify.Caller
	umask    *initUmask
	lock     *workspaceLock
	commands *warmCommands
	areas    *areas
	reporter *reporter
	changes  *changeLog
	run      journal.Run

	// pending has each path that is to be moved. The value is the warm sandbox's command that wrote it, or 0.
	pending map[string]int64
}

// isPossible is false if the run has no folder of records to move anything to.
func (q *quarantine) isPossible() bool { return q.run.RecordsDir != "" }

func (q *quarantine) WillQuarantine(name string) bool {
	for ; len(q.pending) > 0 && name != "/"; name = path.Dir(name) {
		if _, isPending := q.pending[name]; isPending {
			return true
		}
	}
	return false
}

// MayQuarantine allows only git to write in a folder that was there before the run. Otherwise `git init` would be a
// way past every protection in that folder.
func (q *quarantine) MayQuarantine(name string) bool {
	if q.commands.isIdle() {
		return false // no command's end would take the file away
	}
	tree := q.areas.rules.TreeOf(name)
	if !q.isPossible() || tree == nil || !q.areas.rules.IsNew(tree) {
		return false
	}
	return q.changes.HasCreated(tree.Top) || isGit(q.caller)
}

// add records on the disk that a path is to be moved. The path must not be written unless that succeeds.
func (q *quarantine) add(name string) error {
	q.umask.set(privateUmask)
	if err := q.run.Hold(name); err != nil {
		return err
	}
	if q.pending == nil {
		q.pending = map[string]int64{}
	}
	q.pending[name] = q.commands.ofCaller()
	return nil
}

// moveAfter follows a command of a warm sandbox. It moves all but what another running command wrote.
func (q *quarantine) moveAfter(ended int64) {
	if len(q.pending) == 0 {
		return
	}
	_ = q.lock.acquire() // the files must go, even if a frozen run has the lock
	q.umask.set(privateUmask)
	for _, name := range slices.Sorted(maps.Keys(q.pending)) {
		if writer := q.pending[name]; q.commands.anyRunning() && writer != ended && writer != 0 {
			continue
		}
		to, err := q.run.Quarantine(name)
		if err != nil {
			q.pending[name] = 0 // try again after the next command
			q.reporter.Report(link.DeniedWrite, name, err.Error()+"; remove it before you open the folder")
			continue
		}
		delete(q.pending, name)
		if to != "" {
			q.reporter.Report(link.Quarantined, name, strings.TrimPrefix(to, q.run.RecordsDir+"/"))
		}
	}
	if len(q.pending) == 0 {
		q.run.ClearPending()
	}
}
