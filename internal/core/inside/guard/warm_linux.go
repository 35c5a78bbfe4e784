package guard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/origin"
)

// In a warm sandbox, the guard treats a stretch of time in which commands overlap as it treats one run elsewhere.

// idleRefresh is for how long a process that runs between commands may miss a change that the host made.
const idleRefresh = 2 * time.Second

// Begin notes that a command is about to start, with these streams. record names the command's record, or is "".
func (g *Guard) Begin(id int64, record string, streams []int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.commands.anyRunning() {
		// The host may have changed the tree or its branches since the last command.
		if g.areas.rules != nil {
			g.finishCommand() // for the processes that earlier commands left behind
		}
		g.areas.rules = nil
	}
	g.areas.refreshRules()
	g.reporter.forgetSent()
	if g.undo != nil {
		g.undo.BeginCommand(id, record)
	}
	if g.emulator != nil {
		g.emulator.BeginCommand(id, streams)
	}
	g.commands.begin(id, record, streams)
}

// SetLeader notes a command's first process.
func (g *Guard) SetLeader(id int64, pid int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.commands.byLeader[pid] = id
}

// End notes that a command has ended. It reports the changed files, and the held ones.
func (g *Guard) End(id int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.commands.ending = g.commands.records[id]
	defer func() { g.commands.ending = "" }()
	g.commands.end(id)
	if g.emulator != nil {
		g.emulator.EndCommand(id)
	}
	if g.areas.rules != nil {
		g.finishCommand()
	}
	if g.undo != nil {
		g.resolver.newest = "" // the next change to that file belongs to another record
		g.undo.EndCommand(id)
	}
}

func (g *Guard) finishCommand() {
	// Past this many, a command that never ends would slow down each of the others.
	const mostChangesKept = 10_000
	g.finishWrites(origin.SomeSurvive)
	if !g.commands.anyRunning() || len(g.changes.byPath) > mostChangesKept {
		g.changes.byPath = nil
	}
	g.release(MayHaveFailed)
}

// warmCommands knows the commands that are running in a warm sandbox. It stays empty in any other.
type warmCommands struct {
	caller *notify.Caller
	isWarm bool

	// outputs has an entry for each running command: the regular files that it writes its output to.
	outputs  map[int64][]inode
	records  map[int64]string
	byLeader map[int]int64
	// ending is the record of the command that has just ended, while its last files are finished.
	ending string
}

func (w *warmCommands) begin(id int64, record string, streams []int) {
	if !w.anyRunning() {
		w.outputs = map[int64][]inode{}
		w.records = map[int64]string{}
		w.byLeader = map[int]int64{}
	}
	w.outputs[id] = nil
	w.records[id] = record
	for _, fd := range streams {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY {
			continue
		}
		if info, err := fstat(fd); err == nil && info.Kind() == unix.S_IFREG {
			w.outputs[id] = append(w.outputs[id], inodeOf(info))
		}
	}
}

func (w *warmCommands) end(id int64) {
	maps.DeleteFunc(w.byLeader, func(_ int, command int64) bool { return command == id })
	delete(w.outputs, id)
	delete(w.records, id)
}

func (w *warmCommands) anyRunning() bool { return len(w.outputs) > 0 }

// isIdle is true in a warm sandbox between commands, when only the processes that they left behind make calls.
func (w *warmCommands) isIdle() bool { return w.isWarm && !w.anyRunning() }

// ofCaller returns the running command that started the caller, or 0 if none is known to have.
func (w *warmCommands) ofCaller() int64 {
	if !w.isWarm {
		return 0
	}
	group, _ := unix.Getpgid(w.caller.TID())
	session, _ := unix.Getsid(w.caller.TID())
	return cmp.Or(w.byLeader[group], w.byLeader[session])
}

// recordOfCaller returns the record of the caller's command, or else the sandbox's own.
func (w *warmCommands) recordOfCaller(sandboxes string) string {
	if w.ending != "" {
		return w.ending
	}
	if len(w.records) == 1 {
		return cmp.Or(slices.Collect(maps.Values(w.records))[0], sandboxes)
	}
	return cmp.Or(w.records[w.ofCaller()], sandboxes)
}

// isOutput is areas.isStream for a warm sandbox, whose Landlock rules were fixed before any stream was known.
func (w *warmCommands) isOutput(p *Place) bool {
	if p.Name != "" {
		return false
	}
	for _, outputs := range w.outputs {
		if slices.Contains(outputs, inodeOf(p.Info)) {
			return true
		}
	}
	return false
}
