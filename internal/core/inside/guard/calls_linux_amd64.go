package guard

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
)

// addOldCalls adds the forms that the *at calls have replaced on newer architectures.
func (h *handlerList) addOldCalls(f *files, t *attributes, which opens) {
	const creatFlags = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
	h.onOpen(unix.SYS_OPEN, 1, which, func(a *notify.Args) error { return f.open(inCwd(a[0]), a.Int(1), a[2], 0) })
	h.always(unix.SYS_CREAT, func(a *notify.Args) error { return f.open(inCwd(a[0]), creatFlags, a[1], 0) })
	h.always(unix.SYS_MKDIR, func(a *notify.Args) error { return f.mkdir(inCwd(a[0]), a[1]) })
	h.always(unix.SYS_MKNOD, func(a *notify.Args) error { return f.mknod(inCwd(a[0]), a[1], a[2]) })
	h.always(unix.SYS_SYMLINK, func(a *notify.Args) error { return f.symlink(a[0], inCwd(a[1])) })
	h.always(unix.SYS_LINK, func(a *notify.Args) error { return f.link(inCwd(a[0]), inCwd(a[1]), 0) })
	h.always(unix.SYS_UNLINK, func(a *notify.Args) error { return f.unlink(inCwd(a[0]), 0) })
	h.always(unix.SYS_RMDIR, func(a *notify.Args) error { return f.unlink(inCwd(a[0]), unix.AT_REMOVEDIR) })
	h.always(unix.SYS_RENAME, func(a *notify.Args) error { return f.rename(inCwd(a[0]), inCwd(a[1]), 0) })

	h.always(unix.SYS_CHMOD, func(a *notify.Args) error { return t.chmod(byPath(a[0]), a[1]) })
	h.always(unix.SYS_CHOWN, func(a *notify.Args) error { return t.chown(byPath(a[0]), a.Int(1), a.Int(2)) })
	h.always(unix.SYS_LCHOWN, func(a *notify.Args) error { return t.chown(byLink(a[0]), a.Int(1), a.Int(2)) })
	h.always(unix.SYS_UTIME, func(a *notify.Args) error { return setTimesFrom(t, byPath(a[0]), a[1], fromSeconds) })
	h.always(unix.SYS_UTIMES, func(a *notify.Args) error { return setTimesFrom(t, byPath(a[0]), a[1], fromTimeval) })
	h.always(unix.SYS_FUTIMESAT, func(a *notify.Args) error {
		return setTimesFrom(t, byPathOrFD(a, 0), a[2], fromTimeval)
	})
}

func (h *handlerList) addOldLookups(l *lookups) {
	h.onLookup(unix.SYS_STAT, l, Stat)
	h.onLookup(unix.SYS_LSTAT, l, Stat)
	h.onLookup(unix.SYS_ACCESS, l, Access)
}

func (h *handlerList) addOldWriteCheck(l *lookups) {
	h.onWriteCheck(unix.SYS_ACCESS, 1, func(a *notify.Args) error {
		return l.serve(Lookup{Kind: Access, Dirfd: cwd, Args: a[:]})
	})
}

func fromSeconds(seconds int64) unix.Timespec { return unix.Timespec{Sec: seconds} }

func fromTimeval(t unix.Timeval) unix.Timespec {
	const invalid = 1e9 // the kernel then fails the call
	if t.Usec < 0 || t.Usec >= 1e6 {
		return unix.Timespec{Nsec: invalid}
	}
	return unix.Timespec{Sec: t.Sec, Nsec: t.Usec * 1000}
}
