package guard

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/protect"
)

// Most calls make a new, plain file in a folder that the guard has seen, and
// then set its times or mode. Each system call saved there counts.

// createPlain makes a file in one step, and returns false to have the call served the long way.
func (g *Guard) createPlain(dirfd int, text string, flags int, mode uint32) (bool, error) {
	if flags&(unix.O_CREAT|unix.O_DIRECTORY) != unix.O_CREAT || g.saver != nil || len(g.mapped) > 0 || len(g.git.unlinked) > 0 {
		return false, nil
	}
	g.lock()
	name := g.plainPath(dirfd, text)
	if name == "" || !g.rules.Knows(path.Dir(name)) || protect.IsMarker(path.Base(name)) || g.rules.Classify(name, unix.S_IFREG).Class != protect.Free {
		return false, nil
	}
	g.useUmask(g.callerUmask())
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_EXCL | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := g.keep(unix.Openat2(cwd, name, how))
	if err != nil {
		return false, nil //nolint:nilerr // the long way finds the right error
	}
	g.changed(&place{Entry: hostfs.Entry{Name: name}, path: name}, false)
	g.newest = name
	// Answering along with the descriptor saves a round trip, but init's copy then
	// stays open a moment longer. Only running the file or locking it would notice.
	if mode&0o111 != 0 || flags&unix.O_ACCMODE != unix.O_WRONLY {
		g.value, err = g.listener.give(g.now.id, fd, anyNumber, flags)
	} else if _, err = g.listener.give(g.now.id, fd, asAnswer, flags); err == nil {
		err = errAnswered
	}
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
