package sandboxinit

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// With no namespaces there are two Landlock domains. The command's lets it run programs and
// no more, as the guard does all else for it. Init's own, around that, bounds what the guard could be led to do.

// InitRuleset returns the ruleset for init's domain. records is the workspace's folder of those, or "".
func InitRuleset(mounts []link.Mount, records string) (fd int, err error) {
	l, err := newLandlock(unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX, 0)
	if err != nil {
		return -1, err
	}
	for _, m := range mounts {
		if m.Op == link.Bind && m.Source == m.Path && m.Flags&link.Socket == 0 {
			err = errors.Join(err, l.allowAt(m.Path, readRights|rightsFor(m.Flags)))
		}
	}
	const terminal = readRights | fileWriteRights | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	for name, rights := range map[string]uint64{
		"/proc": readRights | fileWriteRights, "/proc/self/exe": readRights, "/dev/pts": terminal, "/dev/ptmx": terminal, records: readRights | treeWriteRights,
	} {
		if place, openErr := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0); openErr == nil {
			err = errors.Join(err, l.allowOn(place, rights), unix.Close(place))
		}
	}
	if err != nil {
		_ = unix.Close(l.fd)
	}
	return l.fd, err
}

// allowAt passes over what is not there, such as a device that a container lacks.
func (l *landlock) allowAt(name string, rights uint64) error {
	fd, err := openPath(unix.AT_FDCWD, name, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return &os.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	return l.allowOn(fd, rights)
}

// allowOn leaves out the rights that only a folder can have, if the file is none.
func (l *landlock) allowOn(fd int, rights uint64) error {
	if stat := new(unix.Stat_t); unix.Fstat(fd, stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | fileWriteRights | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	return l.allow(fd, rights)
}

func (w *walls) beginUnmounted() (err error) {
	self := "/proc/self/task/" + strconv.Itoa(os.Getpid())
	if w.hasProc = unix.Access(self+"/children", unix.R_OK) == nil; !w.hasProc {
		return errors.New("it needs a /proc of this PID namespace, and a kernel with CONFIG_PROC_CHILDREN")
	}
	// The command's terminal can send these. A handler, unlike SIG_IGN, is not inherited.
	for _, sent := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU} {
		if !signal.Ignored(sent) {
			signal.Notify(make(chan os.Signal, 1), sent)
		}
	}
	if err = errors.Join(adoptOrphans(), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)); err != nil {
		return err
	} else if w.landlock, err = newLandlock(0, unix.LANDLOCK_ACCESS_NET_BIND_TCP|unix.LANDLOCK_ACCESS_NET_CONNECT_TCP); err != nil {
		return err
	} else if err = w.checkGuard(); err != nil {
		return errors.New("the guard cannot run, as " + err.Error())
	}
	// For TIOCGPTPEER, which opens a pty by its master and by no path.
	return w.landlock.allowAt("/dev/pts", unix.LANDLOCK_ACCESS_FS_READ_FILE|unix.LANDLOCK_ACCESS_FS_WRITE_FILE|unix.LANDLOCK_ACCESS_FS_IOCTL_DEV)
}

func (w *walls) allowPath(m link.Mount) error {
	switch {
	case m.Flags&link.Socket != 0:
		w.sockets = append(w.sockets, m.Path)
	case m.Op == link.Tmpfs && m.Flags&link.Writable != 0: // a pod's
		w.scratch = append(w.scratch, m.Path)
	case m.Op == link.Bind && m.Source == m.Path && m.Flags&link.Device == 0:
		return w.landlock.allowAt(m.Path, readRights)
	}
	return nil
}
