package guard

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Most calls make a new, plain file in a folder that the guard has seen, and
// then set its times or mode. Each system call saved there counts.

// openQuickly returns false to have the call served the long way.
func (g *Guard) openQuickly(dirfd int, text string, flags int, mode uint32) (bool, error) {
	switch name := g.plainPath(dirfd, text); {
	case name == "":
		return false, nil
	case within(name, g.GuardWritten):
		return g.createPlain(name, flags, mode)
	case !g.Truncates || (name != "/dev/null" && !within(name, g.scratch)):
		return false, nil
	default:
		// A private place is the kernel's to serve, if no link leads out of it.
		_, err := g.keep(unix.Openat2(cwd, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}))
		return err == nil || (errors.Is(err, unix.ENOENT) && hostfs.Lstat(path.Dir(name)).Mode != 0), errProceed
	}
}

// createPlain makes a file in one step.
func (g *Guard) createPlain(name string, flags int, mode uint32) (bool, error) {
	if flags&(unix.O_CREAT|unix.O_DIRECTORY) != unix.O_CREAT || len(g.mapped) > 0 || len(g.git.unlinked) > 0 {
		return false, nil
	}
	if err := g.lock(); err != nil {
		return true, err
	}
	if !g.rules.Knows(path.Dir(name)) || protect.IsMarker(path.Base(name)) || g.rules.Classify(name, unix.S_IFREG).Class != protect.Free {
		return false, nil
	}
	p := &place{Entry: hostfs.Entry{Name: name}, path: name}
	if g.Saves != "" {
		if info, err := hostfs.Own(name).Stat(); err != nil || info.Mode != 0 {
			return false, nil //nolint:nilerr // the long way finds the right error
		} else if err := g.save(p, undo.Write); err != nil {
			return true, err
		}
	}
	g.useUmask(g.callerUmask())
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_EXCL | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := g.keep(unix.Openat2(cwd, name, how))
	if err != nil {
		return false, nil //nolint:nilerr // the long way finds the right error
	}
	g.changed(p, false)
	g.newest = name
	g.value, err = g.listener.give(g.now.id, fd, anyNumber, flags)
	return true, err
}

// isNewest reports whether a descriptor is on the file that createPlain made last, which is free.
func (g *Guard) isNewest(fd int) bool {
	if g.newest == "" {
		return false
	}
	name, _ := g.nameOf(fd)
	return name == g.newest
}
