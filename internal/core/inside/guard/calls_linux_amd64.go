package guard

import "golang.org/x/sys/unix"

// archCalls are the older forms of calls.
func archCalls(reads bool) []call {
	fromMicroseconds := func(t unix.Timeval) unix.Timespec {
		const invalid = 1e9
		if t.Usec < 0 || t.Usec >= 1e6 {
			return unix.Timespec{Nsec: invalid}
		}
		return unix.Timespec{Sec: t.Sec, Nsec: t.Usec * 1000}
	}
	return []call{
		opening(unix.SYS_OPEN, 1, reads, func(g *Guard, a *arguments) error { return g.open(cwd, a[0], a.fd(1), a[2], 0) }),
		always(unix.SYS_CREAT, func(g *Guard, a *arguments) error {
			return g.open(cwd, a[0], unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, a[1], 0)
		}),
		always(unix.SYS_MKDIR, func(g *Guard, a *arguments) error { return g.mkdir(cwd, a[0], a[1]) }),
		always(unix.SYS_MKNOD, func(g *Guard, a *arguments) error { return g.mknod(cwd, a[0], a[1], a[2]) }),
		always(unix.SYS_SYMLINK, func(g *Guard, a *arguments) error { return g.symlink(a[0], cwd, a[1]) }),
		always(unix.SYS_LINK, func(g *Guard, a *arguments) error { return g.link(cwd, a[0], cwd, a[1], 0) }),
		always(unix.SYS_UNLINK, func(g *Guard, a *arguments) error { return g.unlink(cwd, a[0], 0) }),
		always(unix.SYS_RMDIR, func(g *Guard, a *arguments) error { return g.unlink(cwd, a[0], unix.AT_REMOVEDIR) }),
		always(unix.SYS_RENAME, func(g *Guard, a *arguments) error { return g.rename(cwd, a[0], cwd, a[1], 0) }),
		always(unix.SYS_CHMOD, func(g *Guard, a *arguments) error { return g.chmod(onPath(cwd, a[0], 0), a[1]) }),
		always(unix.SYS_CHOWN, func(g *Guard, a *arguments) error { return g.chown(onPath(cwd, a[0], 0), a.fd(1), a.fd(2)) }),
		always(unix.SYS_LCHOWN, func(g *Guard, a *arguments) error { return g.chown(onLink(a[0]), a.fd(1), a.fd(2)) }),
		always(unix.SYS_UTIME, func(g *Guard, a *arguments) error {
			return setTimesFrom(g, onPath(cwd, a[0], 0), a[1], func(seconds int64) unix.Timespec { return unix.Timespec{Sec: seconds} })
		}),
		always(unix.SYS_UTIMES, func(g *Guard, a *arguments) error {
			return setTimesFrom(g, onPath(cwd, a[0], 0), a[1], fromMicroseconds)
		}),
		always(unix.SYS_FUTIMESAT, func(g *Guard, a *arguments) error {
			return setTimesFrom(g, onPathOrFD(a.fd(0), a[1], 0), a[2], fromMicroseconds)
		}),
	}
}

// archLookups only read, and have a path as their first argument.
func archLookups() []uint32 { return []uint32{unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS} }

func isOldAccess(call uint32) bool { return call == unix.SYS_ACCESS }
