package guard

import (
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// standIns shows the command a new protected file that has not landed, for a program that looks at it with a call that
// the guard does not see. A stand-in is a symbolic link that leads to the content only in the sandbox, and nowhere on
// the host. Without mounts no such link can be made, so it is an empty file. It goes when the command ends.
type standIns struct {
	areas  *areas
	writer *writer

	byPath map[string]standIn
}

type standIn struct {
	// inode tells it from a file that the user has put in its place.
	inode inode
	// shown is the name that the link leads to, or "".
	shown string
}

const (
	sharedMemory = "/dev/shm"
	copyPrefix   = sharedMemory + "/.cordon-stand-in-"
	// onlyInside is a way to the root folder that the host lacks.
	onlyInside = link.OwnDir + "/../.."
)

func (s *standIns) canLink() bool { return s.areas.view == nil && s.areas.isScratch(sharedMemory) }

// show makes a stand-in for a staging file. Without mounts the guard sees every open, and none is needed.
func (s *standIns) show(p *Place, nameless *os.File) {
	if !s.canLink() {
		return
	}
	name := copyPrefix + strconv.FormatUint(rand.Uint64(), 16)
	if unix.Linkat(cwd, DescriptorPath(int(nameless.Fd())), cwd, name, unix.AT_SYMLINK_FOLLOW) == nil {
		s.add(p, name, func() error { return unix.Symlinkat(onlyInside+name, p.Dir, p.Name) })
	}
}

// showCopy makes a stand-in for a held file.
func (s *standIns) showCopy(p *Place, file held.File) {
	if !s.canLink() {
		s.add(p, "", func() error { return unix.Mknodat(p.Dir, p.Name, unix.S_IFREG|0o600, 0) })
		return
	}
	if nameless, err := createNameless(file.Data); err == nil {
		defer nameless.Close()
		_ = nameless.Chmod(os.FileMode(file.Mode & 0o777))
		s.show(p, nameless)
	}
}

// add ignores errors, as the command then only finds the file absent.
func (s *standIns) add(p *Place, shown string, create func() error) {
	if s.writer.perform(p, Write, create) != nil {
		_ = unix.Unlink(shown)
		return
	}
	info, _ := p.Stat()
	s.byPath = withKey(s.byPath, p.Path, standIn{inodeOf(info), shown})
}

// hide makes a place that has a stand-in look empty.
func (s *standIns) hide(p *Place) {
	if known, found := s.byPath[p.Path]; found && known.inode == inodeOf(p.Info) {
		p.Info = hostfs.Info{}
	}
}

// isStandIn reports whether a link's target is a stand-in's. One may be left from a run that was killed.
func isStandIn(target string) bool { return strings.HasPrefix(target, onlyInside+copyPrefix) }

// forget follows the installing of a file over a stand-in, if there was one.
func (s *standIns) forget(name string) {
	if known, found := s.byPath[name]; found {
		_ = unix.Unlink(known.shown)
		delete(s.byPath, name)
	}
}

func (s *standIns) remove(name string) {
	known, found := s.byPath[name]
	if !found {
		return
	}
	_ = s.writer.at(name, func(p *Place) error {
		if inodeOf(p.Info) != known.inode {
			return nil
		}
		return s.writer.perform(p, Remove, p.Remove)
	})
	s.forget(name)
}

// removeBeneath precedes the rename of a folder. With "/", it follows a command's end.
func (s *standIns) removeBeneath(dir string) {
	for name := range s.byPath {
		if within(name, []string{dir}) {
			s.remove(name)
		}
	}
}
