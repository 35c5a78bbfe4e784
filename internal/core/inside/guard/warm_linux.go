package guard

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// In a warm sandbox, a stretch in which commands overlap is what one run is elsewhere.

// Begin notes that a command is about to start, with these streams. record names its own, or is "".
func (g *Guard) Begin(id int64, record string, streams []int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.running) == 0 {
		// The host may have changed the tree or its branches since the last.
		g.running, g.rules, g.git.originals = map[int64][]hostfs.Info{}, nil, nil
		g.groups, g.holders = map[int]int64{}, map[string]int64{}
	}
	g.refresh()
	clear(g.reported)
	g.running[id] = nil
	g.beginCall(id, record)
	g.keepStreams(id, streams)
	for _, fd := range streams {
		var stat unix.Stat_t
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			g.running[id] = append(g.running[id], hostfs.InfoOf(&stat))
		}
	}
}

// backgroundRefresh is how long what runs between commands may miss a change that the host made.
const backgroundRefresh = 2 * time.Second

func (g *Guard) refresh() {
	if g.refreshed = time.Now(); g.rules != nil {
		g.rules.Refresh()
	}
}

// Leads notes a command's first process.
func (g *Guard) Leads(id int64, pid int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.groups[pid] = id
}

func (g *Guard) noteHolder(name string) {
	if g.Warm {
		g.holders[name] = g.callersCommand()
	}
}

// callersCommand returns 0 for a process that no running command is known to have started.
func (g *Guard) callersCommand() int64 {
	group, _ := unix.Getpgid(int(g.now.tid))
	session, _ := unix.Getsid(int(g.now.tid))
	return cmp.Or(g.groups[group], g.groups[session])
}

// isOutput is isStream for a warm sandbox, whose Landlock rules were fixed before it knew any streams.
func (g *Guard) isOutput(p *place) bool {
	if p.Name != "" {
		return false
	}
	for _, outputs := range g.running {
		if slices.ContainsFunc(outputs, func(s hostfs.Info) bool { return s.Device == p.info.Device && s.Inode == p.info.Inode }) {
			return true
		}
	}
	return false
}

// End reports the changed files. It quarantines all but what another running command wrote.
func (g *Guard) End(id int64) {
	// Past this, a command that never ends must not slow each of the others.
	const mostKept = 10_000
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.endCall(id)
	maps.DeleteFunc(g.groups, func(_ int, leader int64) bool { return leader == id })
	link.CloseAll(g.kept[id])
	delete(g.kept, id)
	if delete(g.running, id); g.rules == nil {
		return
	}
	isLast := len(g.running) == 0
	if isLast {
		g.finishUnlinks(0, "")
		g.reportUnsettled()
	}
	if g.reportChanges(); isLast || len(g.changes) > mostKept {
		g.changes = map[string]change{}
	}
	if len(g.held) > 0 {
		g.quarantine(id, isLast)
	}
	g.release()
}

func (g *Guard) quarantine(id int64, isLast bool) {
	_ = g.lock() // what is held must go, even behind a frozen run
	g.useUmask(ownUmask)
	for _, name := range slices.Sorted(maps.Keys(g.held)) {
		if !isLast && g.holders[name] != id && g.holders[name] != 0 {
			continue
		}
		delete(g.holders, name)
		to, err := g.run.Quarantine(name)
		if err != nil {
			g.report(link.DeniedWrite, name, err.Error()+"; remove it before you open the folder")
			continue
		}
		if delete(g.held, name); to != "" {
			g.report(link.Quarantined, name, strings.TrimPrefix(to, g.run.RecordsDir+"/"))
		}
	}
	if len(g.held) == 0 {
		g.run.Settled()
	}
}
