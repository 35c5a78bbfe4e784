package guard

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

type handler func(g *Guard, a *arguments) error

// call is a system call that the guard serves.
type call struct {
	seccomp.Handed
	serve handler
}

const (
	cwd        = unix.AT_FDCWD
	writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
)

func always(number uint32, serve handler) call { return call{seccomp.Handed{Call: number}, serve} }

// unlessOwn lets by the call of a child that init is starting, as init can answer nothing until that has.
func unlessOwn(number uint32, serve handler) call {
	return call{seccomp.Handed{Call: number, Arg: 3, Mask: ^uint32(0), Value: spawn.OwnExec(), Negate: true}, serve}
}

// opening is for a call with open's flags in an argument. Reads go by untouched, unless they are asked for.
func opening(number, flags uint32, reads bool, serve handler) call {
	if reads {
		return always(number, serve)
	}
	return call{seccomp.Handed{Call: number, Arg: flags, Mask: writeFlags, Negate: true}, serve}
}

func onStaged(number uint32, serve handler) call {
	return call{seccomp.Handed{Call: number, Mask: ^uint32(stagingSlots - 1), Value: firstStagingSlot}, serve}
}

// lookupsAt only read, and have a folder and a path as their first arguments.
var lookupsAt = []uint32{unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2}

func calls(options Options, hasPhantoms bool) []call {
	list := []call{always(unix.SYS_BIND, (*Guard).bind), always(unix.SYS_CONNECT, (*Guard).connect)}
	isUnmounted := options.Unmounted != nil
	if isUnmounted {
		list = slices.Concat(hostNetworkCalls(), processCalls(options.ConfinesSignals), ipcCalls())
	} else if !options.ConfinesSockets {
		list = append(list, onDatagrams(unix.SYS_SOCKET, (*Guard).socket), onDatagrams(unix.SYS_SOCKETPAIR, (*Guard).socketPair))
	}
	if options.Writes || !options.ConfinesSockets {
		list = append(list, unlessOwn(unix.SYS_UMASK, func(g *Guard, _ *arguments) error { return g.umaskCall() }))
	}
	if options.Writes {
		list = append(list, fileCalls(options.Explain || hasPhantoms, isUnmounted)...)
	}
	if options.Explain || len(options.Commands.Rules) > 0 || isUnmounted {
		list = append(list, execCalls()...)
	}
	return list
}

// onDatagrams also takes SOCK_RAW, which makes the same kind of Unix socket.
func onDatagrams(number uint32, serve handler) call {
	return call{seccomp.Handed{Call: number, Arg: 1, Mask: socketTypeMask &^ 1, Value: unix.SOCK_DGRAM, OnlyUnix: true}, serve}
}

func fileCalls(explain, isUnmounted bool) []call {
	list := append(archCalls(explain || isUnmounted),
		opening(unix.SYS_OPENAT, 2, explain || isUnmounted, func(g *Guard, a *arguments) error { return g.open(a.fd(0), a[1], a.fd(2), a[3], 0) }),
		always(unix.SYS_OPENAT2, (*Guard).open2),
		always(unix.SYS_MKDIRAT, func(g *Guard, a *arguments) error { return g.mkdir(a.fd(0), a[1], a[2]) }),
		always(unix.SYS_MKNODAT, func(g *Guard, a *arguments) error { return g.mknod(a.fd(0), a[1], a[2], a[3]) }),
		always(unix.SYS_SYMLINKAT, func(g *Guard, a *arguments) error { return g.symlink(a[0], a.fd(1), a[2]) }),
		always(unix.SYS_LINKAT, func(g *Guard, a *arguments) error { return g.link(a.fd(0), a[1], a.fd(2), a[3], a.fd(4)) }),
		always(unix.SYS_UNLINKAT, func(g *Guard, a *arguments) error { return g.unlink(a.fd(0), a[1], a.fd(2)) }),
		always(unix.SYS_RENAMEAT, func(g *Guard, a *arguments) error { return g.rename(a.fd(0), a[1], a.fd(2), a[3], 0) }),
		always(unix.SYS_RENAMEAT2, func(g *Guard, a *arguments) error { return g.rename(a.fd(0), a[1], a.fd(2), a[3], a.fd(4)) }),

		always(unix.SYS_TRUNCATE, func(g *Guard, a *arguments) error { return g.truncate(a[0], int64(a[1])) }),
		always(unix.SYS_FCHMOD, func(g *Guard, a *arguments) error { return g.chmod(onFD(a.fd(0)), a[1]) }),
		always(unix.SYS_FCHMODAT, func(g *Guard, a *arguments) error { return g.chmod(onPath(a.fd(0), a[1], 0), a[2]) }),
		always(unix.SYS_FCHMODAT2, func(g *Guard, a *arguments) error { return g.chmod(onPath(a.fd(0), a[1], a[3]), a[2]) }),
		always(unix.SYS_FCHOWN, func(g *Guard, a *arguments) error { return g.chown(onFD(a.fd(0)), a.fd(1), a.fd(2)) }),
		always(unix.SYS_FCHOWNAT, func(g *Guard, a *arguments) error { return g.chown(onPath(a.fd(0), a[1], a[4]), a.fd(2), a.fd(3)) }),
		always(unix.SYS_UTIMENSAT, func(g *Guard, a *arguments) error {
			return setTimesFrom(g, onPathOrFD(a.fd(0), a[1], a[3]), a[2], func(t unix.Timespec) unix.Timespec { return t })
		}),
		always(unix.SYS_SETXATTR, func(g *Guard, a *arguments) error { return g.setAttribute(onPath(cwd, a[0], 0), a) }),
		always(unix.SYS_LSETXATTR, func(g *Guard, a *arguments) error { return g.setAttribute(onLink(a[0]), a) }),
		always(unix.SYS_FSETXATTR, func(g *Guard, a *arguments) error { return g.setAttribute(onFD(a.fd(0)), a) }),
		always(unix.SYS_REMOVEXATTR, func(g *Guard, a *arguments) error { return g.removeAttribute(onPath(cwd, a[0], 0), a[1]) }),
		always(unix.SYS_LREMOVEXATTR, func(g *Guard, a *arguments) error { return g.removeAttribute(onLink(a[0]), a[1]) }),
		always(unix.SYS_FREMOVEXATTR, func(g *Guard, a *arguments) error { return g.removeAttribute(onFD(a.fd(0)), a[1]) }),

		onStaged(unix.SYS_CLOSE, func(g *Guard, a *arguments) error { return g.settle(a.fd(0), true) }),
		onStaged(unix.SYS_FSTAT, func(g *Guard, a *arguments) error { return g.settle(a.fd(0), false) }),
	)
	if !explain {
		return append(list, onStaged(unix.SYS_NEWFSTATAT, (*Guard).statAt), onStaged(unix.SYS_STATX, (*Guard).statAt))
	}
	for _, number := range lookupsAt {
		list = append(list, always(number, (*Guard).statAt))
	}
	lookUp := func(g *Guard, a *arguments) error { return g.look(a, cwd, a[0]) }
	for _, number := range append(archLookups(), unix.SYS_CHDIR) {
		list = append(list, always(number, lookUp))
	}
	return list
}

func (g *Guard) statAt(a *arguments) error {
	if fd := a.fd(0); fd >= firstStagingSlot && fd < firstStagingSlot+stagingSlots {
		return g.settle(fd, false)
	}
	return g.look(a, a.fd(0), a[1])
}

func (g *Guard) look(a *arguments, dirfd int, address uint64) error {
	if len(g.phantoms) > 0 {
		if isPhantom, err := g.lookAtPhantom(a); isPhantom {
			return err
		}
	}
	return g.explain(dirfd, address, false)
}
