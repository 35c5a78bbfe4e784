package guard

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
)

// This file lists each system call that the guard serves, and unpacks its arguments.

const (
	cwd        = unix.AT_FDCWD
	writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
)

// handlerList collects the calls to serve.
type handlerList []notify.Handler

func (h *handlerList) add(handlers ...notify.Handler) { *h = append(*h, handlers...) }

func (h *handlerList) always(number uint32, serve notify.ServeFunc) {
	h.add(notify.Always(number, serve))
}

// onStaged adds a call only for when its first argument is one of the descriptors that staging files get.
func (h *handlerList) onStaged(number uint32, serve notify.ServeFunc) {
	handed := seccomp.Handed{Call: number, Mask: ^uint32(stagingSlots - 1), Value: firstStagingSlot}
	h.add(notify.Handler{Handed: handed, Serve: serve})
}

// opens says which open calls the guard must see.
type opens uint8

const (
	writingOpens opens = iota
	allOpens
)

// onOpen adds a call that has open's flags in the argument of that index.
func (h *handlerList) onOpen(number, flagsIndex uint32, which opens, serve notify.ServeFunc) {
	if which == allOpens {
		h.always(number, serve)
		return
	}
	handed := seccomp.Handed{Call: number, Arg: flagsIndex, Mask: writeFlags, Negate: true}
	h.add(notify.Handler{Handed: handed, Serve: serve})
}

func (p *parts) listHandlers(o *Options) []notify.Handler {
	h := make(handlerList, 0, 64)
	if p.emulator != nil {
		h.add(p.emulator.Handlers()...)
	} else {
		h.addSockets(&p.sockets)
	}
	if o.Writes || !o.ConfinesSockets {
		h.add(notify.UnlessStarting(unix.SYS_UMASK, p.call.Caller.ServeUmask))
	}
	if o.Writes {
		which := writingOpens
		if o.Explain || p.emulator != nil {
			which = allOpens
		}
		h.addOldCalls(&p.files, &p.attributes, which)
		h.addFiles(&p.files, which)
		h.addAttributes(&p.attributes)
		h.addStaging(&p.staging)
		if o.Explain || (p.emulator != nil && p.emulator.HasVirtualFiles()) {
			h.addLookups(&p.lookups, &p.staging)
		} else {
			h.addStagedLookups(&p.staging)
			h.addWriteChecks(&p.lookups)
		}
	}
	// With Writes, an exec is the cue to publish what a shell has just written.
	if o.Writes || o.Explain || p.execs.hasRules() || p.emulator != nil {
		h.addExecs(&p.execs)
	}
	h.addClues(p)
	return h
}

func (h *handlerList) addSockets(s *sockets) {
	h.always(unix.SYS_BIND, s.bind)
	h.always(unix.SYS_CONNECT, s.connect)
	if !s.landlockConfines {
		h.add(notify.OnUnixDatagrams(unix.SYS_SOCKET, s.serveSocket))
		h.add(notify.OnUnixDatagrams(unix.SYS_SOCKETPAIR, s.ServeSocketPair))
	}
}

func (h *handlerList) addFiles(f *files, which opens) {
	h.onOpen(unix.SYS_OPENAT, 2, which, func(a *notify.Args) error { return f.open(at(a, 0), a.Int(2), a[3], 0) })
	h.always(unix.SYS_OPENAT2, f.openat2)
	h.always(unix.SYS_MKDIRAT, func(a *notify.Args) error { return f.mkdir(at(a, 0), a[2]) })
	h.always(unix.SYS_MKNODAT, func(a *notify.Args) error { return f.mknod(at(a, 0), a[2], a[3]) })
	h.always(unix.SYS_SYMLINKAT, func(a *notify.Args) error { return f.symlink(a[0], at(a, 1)) })
	h.always(unix.SYS_LINKAT, func(a *notify.Args) error { return f.link(at(a, 0), at(a, 2), a.Int(4)) })
	h.always(unix.SYS_UNLINKAT, func(a *notify.Args) error { return f.unlink(at(a, 0), a.Int(2)) })
	h.always(unix.SYS_RENAMEAT, func(a *notify.Args) error { return f.rename(at(a, 0), at(a, 2), 0) })
	h.always(unix.SYS_RENAMEAT2, func(a *notify.Args) error { return f.rename(at(a, 0), at(a, 2), a.Int(4)) })
}

func (h *handlerList) addAttributes(t *attributes) {
	h.always(unix.SYS_TRUNCATE, func(a *notify.Args) error { return t.truncate(byPath(a[0]), int64(a[1])) })
	h.always(unix.SYS_FCHMOD, func(a *notify.Args) error { return t.chmod(byFD(a.Int(0)), a[1]) })
	h.always(unix.SYS_FCHMODAT, func(a *notify.Args) error { return t.chmod(byPathAt(a, 0), a[2]) })
	h.always(unix.SYS_FCHMODAT2, func(a *notify.Args) error { return t.chmod(byPathAt(a, a[3]), a[2]) })
	h.always(unix.SYS_FCHOWN, func(a *notify.Args) error { return t.chown(byFD(a.Int(0)), a.Int(1), a.Int(2)) })
	h.always(unix.SYS_FCHOWNAT, func(a *notify.Args) error { return t.chown(byPathAt(a, a[4]), a.Int(2), a.Int(3)) })
	h.always(unix.SYS_UTIMENSAT, func(a *notify.Args) error {
		return setTimesFrom(t, byPathOrFD(a, a[3]), a[2], func(time unix.Timespec) unix.Timespec { return time })
	})
	h.always(unix.SYS_SETXATTR, func(a *notify.Args) error { return t.setXattr(byPath(a[0]), a) })
	h.always(unix.SYS_LSETXATTR, func(a *notify.Args) error { return t.setXattr(byLink(a[0]), a) })
	h.always(unix.SYS_FSETXATTR, func(a *notify.Args) error { return t.setXattr(byFD(a.Int(0)), a) })
	h.always(unix.SYS_REMOVEXATTR, func(a *notify.Args) error { return t.removeXattr(byPath(a[0]), a[1]) })
	h.always(unix.SYS_LREMOVEXATTR, func(a *notify.Args) error { return t.removeXattr(byLink(a[0]), a[1]) })
	h.always(unix.SYS_FREMOVEXATTR, func(a *notify.Args) error { return t.removeXattr(byFD(a.Int(0)), a[1]) })
}

func (h *handlerList) addStaging(s *staging) {
	h.onStaged(unix.SYS_CLOSE, func(a *notify.Args) error { return s.onClose(a.Int(0)) })
	h.onStaged(unix.SYS_FSTAT, func(a *notify.Args) error { return s.onStat(a.Int(0), a[1]) })
}

// addStagedLookups adds the other ways to spell fstat.
func (h *handlerList) addStagedLookups(s *staging) {
	h.onStaged(unix.SYS_NEWFSTATAT, func(a *notify.Args) error { return s.onStat(a.Int(0), a[2]) })
	h.onStaged(unix.SYS_STATX, func(a *notify.Args) error { return s.onStat(a.Int(0), 0) })
}

// addWriteChecks adds the forms of access, for when they ask about writing.
func (h *handlerList) addWriteChecks(l *lookups) {
	serve := func(a *notify.Args) error { return l.serve(Lookup{Kind: Access, Dirfd: a.Int(0), Args: a[1:]}) }
	h.onWriteCheck(unix.SYS_FACCESSAT, 2, serve)
	h.onWriteCheck(unix.SYS_FACCESSAT2, 2, serve)
	h.addOldWriteCheck(l)
}

func (h *handlerList) onWriteCheck(number, modeIndex uint32, serve notify.ServeFunc) {
	handed := seccomp.Handed{Call: number, Arg: modeIndex, Mask: unix.W_OK | unix.X_OK, Value: unix.W_OK}
	h.add(notify.Handler{Handed: handed, Serve: serve})
}

// addLookups adds every call that only looks at a path. It includes what the two above do.
func (h *handlerList) addLookups(l *lookups, s *staging) {
	lookUpAt := func(kind LookupKind) notify.ServeFunc {
		return func(a *notify.Args) error {
			if isStagingSlot(a.Int(0)) && kind == Stat {
				return s.onStat(a.Int(0), a[2])
			}
			if isStagingSlot(a.Int(0)) {
				return s.onStat(a.Int(0), 0)
			}
			return l.serve(Lookup{Kind: kind, Dirfd: a.Int(0), Args: a[1:]})
		}
	}
	h.always(unix.SYS_NEWFSTATAT, lookUpAt(Stat))
	h.always(unix.SYS_STATX, lookUpAt(Statx))
	h.always(unix.SYS_FACCESSAT, lookUpAt(Access))
	h.always(unix.SYS_FACCESSAT2, lookUpAt(Access))
	h.onLookup(unix.SYS_CHDIR, l, Chdir)
	h.addOldLookups(l)
}

// onLookup adds a call that has a path as its first argument.
func (h *handlerList) onLookup(number uint32, l *lookups, kind LookupKind) {
	h.always(number, func(a *notify.Args) error { return l.serve(Lookup{Kind: kind, Dirfd: cwd, Args: a[:]}) })
}

func (h *handlerList) addExecs(e *execs) {
	h.add(notify.UnlessStarting(unix.SYS_EXECVE, func(a *notify.Args) error { return e.exec(inCwd(a[0]), a[1], 0) }))
	h.always(unix.SYS_EXECVEAT, func(a *notify.Args) error { return e.exec(at(a, 0), a[2], a[4]) })
}

// pathArg is a path as a call names it: a string in the caller's memory, and the folder that it starts from.
type pathArg struct {
	dirfd   int
	address uint64
}

// at takes the folder from the argument of that index, and the string from the next.
func at(a *notify.Args, index int) pathArg { return pathArg{a.Int(index), a[index+1]} }

func inCwd(address uint64) pathArg { return pathArg{cwd, address} }
