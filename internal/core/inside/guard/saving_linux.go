package guard

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/undo"
)

// saving has a Saver for each run that the guard serves. The sandbox's own is number 0. In a
// warm one, that takes what changes between the commands, which each have theirs.
type saving struct {
	began  int64
	calls  map[int64]callRecord
	savers map[int64]*undo.Saver
	// used is the one that the call being served has told of a change.
	used   *undo.Saver
	lastID int64
	// isSettling says that a timer is set.
	isSettling bool
}

type callRecord struct {
	name  string
	began int64
}

// fileTime reads the clock that gives files their times, which lags the exact one.
func fileTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	return now.Nano()
}

func (g *Guard) beginCall(id int64, record string) {
	if g.Saves == "" || record == "" {
		return
	} else if g.saving.calls == nil {
		g.saving.calls = map[int64]callRecord{}
	}
	g.saving.calls[id] = callRecord{record, fileTime()}
}

// endCall leaves the files that are still being written to the sandbox's own run.
func (g *Guard) endCall(id int64) {
	saver := g.saving.savers[id]
	delete(g.saving.savers, id)
	delete(g.saving.calls, id)
	if saver == nil {
		return
	}
	g.newest = ""
	open := saver.StillOpen()
	saver.Close()
	for i := 0; id != 0 && i < len(open); i++ {
		info, _ := hostfs.Look(open[i])
		err := g.use(0).Before(open[i], info, undo.Write)
		if err != nil {
			text := "undo cannot take back what is written to " + open[i] + " from here on: " + err.Error()
			g.Send(&link.Message{Kind: link.Notice, Text: text})
		}
		g.hasFailed = err != nil
		g.finishSaving()
	}
}

func (g *Guard) closeSavers() {
	for id, saver := range g.saving.savers {
		saver.Close()
		delete(g.saving.savers, id)
	}
}

// saver returns that of the caller's command. A process that cannot be traced to one counts for the latest.
func (g *Guard) saver() *undo.Saver {
	if g.saving.used != nil {
		return g.saving.used
	}
	var id int64
	for running := range g.saving.calls {
		id = max(id, running)
	}
	if len(g.saving.calls) > 1 {
		if own := g.callersCommand(); g.saving.calls[own].name != "" {
			id = own
		}
	}
	return g.use(id)
}

func (g *Guard) use(id int64) *undo.Saver {
	// What this run changes next must not pass for the last one's.
	if last := g.saving.savers[g.saving.lastID]; last != nil && id != g.saving.lastID {
		last.Settle()
	}
	g.saving.lastID = id
	if g.saving.savers[id] == nil {
		run, began := g.run, g.saving.began
		if call, isCall := g.saving.calls[id]; isCall {
			run.ID, began = call.name, call.began
		}
		saver := undo.NewSaver(run, undo.ScopeOf(g.Rules, journal.Saves(g.Saves) == journal.SavesAll))
		saver.Mounts, saver.Started = g.Mounts, began
		saver.OnLarge = undo.SpareMemory
		if g.saving.savers == nil {
			g.saving.savers = map[int64]*undo.Saver{}
		}
		g.saving.savers[id] = saver
	}
	g.saving.used = g.saving.savers[id]
	return g.saving.used
}

// isSaved is false for what is held for quarantine, which an undo must never bring back.
func (g *Guard) isSaved(p *place) bool { return g.Saves != "" && g.isGuarded(p) && !g.isHeld(p.path) }

// save keeps a place's old state. If it fails, the place must not change.
func (g *Guard) save(p *place, how undo.Act) error {
	if !g.isSaved(p) {
		return nil
	}
	return g.refuseUnsaved(p, g.saver().Before(p.path, p.info, how))
}

func (g *Guard) saveMove(p *place, to string) error {
	if !g.isSaved(p) {
		return nil
	}
	return g.refuseUnsaved(p, g.saver().BeforeMove(p.path, to, p.info))
}

func (g *Guard) refuseUnsaved(p *place, err error) error {
	if err == nil {
		return nil
	}
	errno, isErrno := errors.AsType[unix.Errno](err)
	if !isErrno {
		errno = unix.EIO
	}
	hint := "it cannot be saved for undo: " + errno.Error() + "; "
	if hostfs.IsFull(errno) {
		hint += "make room in the state directory, as `cordon clean` does, or "
	}
	g.report(link.DeniedWrite, p.path, hint+"go without, by --no-undo")
	return errno
}

// finishSaving follows each call, once init has closed what it opened.
func (g *Guard) finishSaving() {
	if saver := g.saving.used; saver != nil {
		g.saving.used = nil
		saver.After(g.hasFailed)
		g.settleSoon()
	}
}

func (g *Guard) settleSoon() {
	if !g.saving.isSettling {
		g.saving.isSettling = true
		addProcessor() // or the wait for the next call would hold the timer up
		time.AfterFunc(undo.SettleDelay, g.settleSavers)
	}
}

func (g *Guard) settleSavers() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.saving.isSettling, g.newest = false, ""
	for _, saver := range g.saving.savers {
		if saver.IsSettled() {
			continue
		}
		saver.Settle()
		if !saver.IsSettled() {
			g.settleSoon()
		}
	}
}
