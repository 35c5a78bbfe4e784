package guard

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/undo"
)

// knownFlags are those that open does not ignore.
const knownFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_NOCTTY | unix.O_TRUNC | unix.O_APPEND | unix.O_NONBLOCK |
	unix.O_SYNC | unix.O_ASYNC | unix.O_DIRECT | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_NOATIME | unix.O_CLOEXEC | unix.O_TMPFILE

func (g *Guard) open2(a *arguments) error {
	// Its flags are in memory, where O_TRUNC could be swapped in.
	if !g.Truncates || g.view != nil {
		return unix.ENOSYS
	}
	// Only the kernel knows which flags it takes. With no path, it checks just those.
	how, err := readValue[unix.OpenHow](g, a[2])
	if _, checked := unix.Openat2(cwd, "", &how); err != nil || a[3] < unix.SizeofOpenHow || !errors.Is(checked, unix.ENOENT) {
		return errProceed
	}
	return g.open(a.fd(0), a[1], int(how.Flags), how.Mode, how.Resolve)
}

func (g *Guard) open(dirfd int, address uint64, flags int, mode, limits uint64) error {
	if (flags&writeFlags == 0 && g.view == nil) || flags&unix.O_PATH != 0 {
		return g.explain(dirfd, address, true)
	}
	const exclusive = unix.O_CREAT | unix.O_EXCL
	text, err := g.text(address)
	if err != nil {
		return err
	}
	if g.view != nil {
		return g.openInView(dirfd, text, flags&knownFlags, uint32(mode)&0o7777)
	} else if limits == 0 {
		if done, err := g.openQuickly(dirfd, text, flags&knownFlags, uint32(mode)&0o7777); done {
			return err
		}
	}
	p, err := g.resolve(dirfd, text, lookup{follow: flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive, limits: limits})
	access := flags & unix.O_ACCMODE
	writes := access != unix.O_RDONLY || flags&unix.O_TRUNC != 0
	// An older Landlock lets a file be truncated if it is not opened for writing.
	uncovered := !g.Truncates && flags&unix.O_TRUNC != 0 && access != unix.O_WRONLY && access != unix.O_RDWR
	switch {
	case uncovered && (err != nil || !g.isWritable(p) || g.isStream(p)):
		return cmp.Or[error](err, unix.EACCES)
	case err != nil && flags&unix.O_CREAT != 0 && (flags&unix.O_DIRECTORY != 0 || p.slash):
		return errProceed // which fails, wherever the path leads
	case err != nil:
		return g.unresolved(p, err, flags&unix.O_CREAT != 0)
	case access == unix.O_WRONLY && g.isOutput(p):
		return g.giveOpened(p, flags&knownFlags&^unix.O_CREAT, 0)
	case !uncovered && (!g.isServed(p) || g.isStream(p)):
		if p.info.Kind() == unix.S_IFREG && writes {
			return g.leaveAs(link.ReadOnlyFile, p)
		}
		return g.leave(p, !p.exists() && flags&unix.O_CREAT != 0)
	}
	return g.openServed(p, flags&knownFlags, uint32(mode)&0o7777, writes)
}

func (g *Guard) giveOpened(p *place, flags int, mode uint32) error {
	fd, err := g.keep(g.openPlace(p, flags, mode))
	if err == nil {
		g.value, err = g.listener.give(g.now.id, fd, anyNumber, flags)
	}
	return err
}

func (g *Guard) openServed(p *place, flags int, mode uint32, writes bool) error {
	act := func() error { return g.giveOpened(p, flags, mode) }
	replaces := g.isUnlinked(p.path) && flags&unix.O_CREAT != 0
	switch kind := p.info.Kind(); {
	case flags&unix.O_DIRECTORY != 0:
		// O_TMPFILE makes a file with no name, which is judged when it gets one.
		g.useUmask(g.callerUmask())
		return act()
	case p.slash && flags&unix.O_CREAT != 0:
		return unix.EISDIR
	case kind == 0 && flags&unix.O_CREAT == 0:
		return unix.ENOENT
	case kind != 0 && flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0 && !replaces:
		return unix.EEXIST
	case kind == unix.S_IFIFO:
		return g.openFIFO(p, flags)
	case kind != 0 && !replaces && (kind != unix.S_IFREG || !writes):
		return act()
	}
	verdict := g.judge(p, unix.S_IFREG)
	if verdict.Class != protect.Free && (replaces || !p.exists() || flags&unix.O_TRUNC != 0) && g.mayStage(p, verdict) {
		return g.stage(p, verdict, flags, mode)
	}
	if !p.exists() {
		return g.create(p, unix.S_IFREG, act)
	}
	err := g.checkChange(p)
	if err == nil {
		err = g.perform(p, undo.Write, act)
	}
	if c, touched := g.changes[p.path]; err == nil && (!touched || flags&unix.O_TRUNC != 0) {
		if g.changed(p, false); flags&unix.O_TRUNC == 0 && g.isGuarded(p) && len(g.changes) < maxChanges {
			c.existed, c.opened = true, p.info.Changed
			g.changes[p.path] = c
		}
	}
	return err
}

func (g *Guard) openPlace(p *place, flags int, mode uint32) (int, error) {
	if flags&unix.O_CREAT == 0 && flags&unix.O_TMPFILE != unix.O_TMPFILE {
		mode = 0
	}
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOCTTY), Mode: uint64(mode)}
	if p.Name == "" {
		how.Flags &^= unix.O_NOFOLLOW
		return unix.Openat2(g.ownFDs, strconv.Itoa(p.Dir), how)
	}
	how.Resolve = unix.RESOLVE_NO_SYMLINKS // O_NOFOLLOW would show in F_GETFL
	return unix.Openat2(p.Dir, p.Name, how)
}

// openFIFO waits for a reader without holding up other calls. It tries again
// and again, since a thread for each would count against the command's limit.
func (g *Guard) openFIFO(p *place, flags int) error {
	object, _, err := g.object(p)
	if err == nil {
		err = g.checkChange(p)
	}
	var system unix.Statfs_t
	switch {
	case err != nil:
		return err
	case flags&unix.O_ACCMODE == unix.O_RDONLY:
		return errProceed
	case unix.Fstatfs(object, &system) != nil || system.Flags&unix.ST_RDONLY != 0:
		g.report(link.ReadOnlyFile, p.path, "")
		return unix.EACCES
	case g.waiting.Load() >= maxWaiting:
		return unix.ENFILE
	}
	if g.value, err = g.giveFIFO(g.now.id, p, flags); !errors.Is(err, unix.ENXIO) || flags&unix.O_NONBLOCK != 0 {
		return err
	}
	fifo := new(place)
	if fifo.Dir, err = unix.FcntlInt(uintptr(object), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	return g.inBackground(func(n notification) (int, error) {
		defer unix.Close(fifo.Dir)
		return g.awaitReader(n.id, int(n.tid), fifo, flags)
	})
}

func (g *Guard) giveFIFO(id uint64, fifo *place, flags int) (int, error) {
	fd, err := g.openPlace(fifo, flags&^unix.O_CREAT|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	_ = unix.SetNonblock(fd, flags&unix.O_NONBLOCK != 0)
	return g.listener.give(id, fd, anyNumber, flags)
}

func (g *Guard) awaitReader(id uint64, tid int, fifo *place, flags int) (int, error) {
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		if number, err := g.giveFIFO(id, fifo, flags); !errors.Is(err, unix.ENXIO) || !g.listener.isWaiting(id) {
			return number, err
		}
		if isSignalled(tid) {
			return 0, restartCall
		}
		time.Sleep(pause)
	}
}

// restartCall is the kernel's ERESTARTSYS. It runs the handler, and then restarts the call or fails it.
const restartCall = unix.Errno(512)

// isSignalled reports whether a thread has a signal to handle that no other thread can take.
func isSignalled(tid int) bool {
	s := readStatus(tid)
	pending := s.number("SigPnd", 16)
	if s.number("Threads", 10) == 1 {
		pending |= s.number("ShdPnd", 16)
	}
	return pending&^s.number("SigBlk", 16) != 0
}
