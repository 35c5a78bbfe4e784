package guard

import (
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// standIns shows the command a new protected file that has not landed, for programs that look at what they have written
// with calls that the guard does not see, as chmod and mv do. A stand-in is a symbolic link that leads to the content
// only in the sandbox, and nowhere on the host. Without mounts no such link can be made, so it is an empty file.
//
// Git must never add one. So a stand-in in a work tree goes as soon as git locks an index, and else after a few
// seconds, since the guard does not see git on the host.
type standIns struct {
	areas  *areas
	writer *writer
	// betweenCalls runs a timer's work.
	betweenCalls func(func())

	byPath map[string]standIn
	list   *held.StandInList // nil while there are none
	timer  *time.Timer
}

type standIn struct {
	// identity tells it from a file that the user or a review has put in its place, which may reuse its inode.
	identity string
	// shown is the name that the link leads to, or "".
	shown string
	// isHook is set for one in a git directory, which stays until the command ends.
	isHook  bool
	expires time.Time
}

// standInLife is long enough for a tool to finish with a file that it has written.
const standInLife = 5 * time.Second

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
	if s.list == nil {
		s.list, _ = held.OpenStandIns(s.areas.recordsDir)
	}
	if s.list == nil || s.writer.perform(p, Write, create) != nil {
		_ = unix.Unlink(shown)
		return
	}
	_ = s.list.Add(p.Path)
	s.byPath = withKey(s.byPath, p.Path, standIn{
		identity: identityOf(p), shown: shown, expires: time.Now().Add(standInLife),
		isHook: s.areas.rules.Classify(p.Path, unix.S_IFREG).Class == protect.Hook,
	})
	if s.timer == nil {
		s.armTimer()
	}
}

func identityOf(p *Place) string { return hostfs.Identity(DescriptorPath(p.Dir) + "/" + p.Name) }

func (s *standIns) armTimer() {
	notify.AddProcessor()
	s.timer = time.AfterFunc(standInLife/5, func() {
		s.betweenCalls(func() {
			s.removeWhere(func(_ string, known standIn) bool {
				return !known.isHook && time.Now().After(known.expires)
			})
			s.timer = nil
			if len(s.byPath) > 0 {
				s.armTimer()
			}
		})
	})
}

// beforeCreating takes the name of a file that the command is about to make.
func (s *standIns) beforeCreating(name string) {
	if len(s.byPath) > 0 && strings.HasSuffix(name, ".lock") && strings.Contains(path.Base(name), "index") {
		s.removeWhere(func(_ string, known standIn) bool { return !known.isHook })
	}
}

// hide makes a place that has a stand-in look empty.
func (s *standIns) hide(p *Place) {
	if known, found := s.byPath[p.Path]; found && known.identity == identityOf(p) {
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
		if identityOf(p) != known.identity {
			return nil
		}
		return s.writer.perform(p, Remove, p.Remove)
	})
	s.forget(name)
}

func (s *standIns) removeWhere(isDue func(name string, known standIn) bool) {
	for name, known := range s.byPath {
		if isDue(name, known) {
			s.remove(name)
		}
	}
	if len(s.byPath) == 0 && s.list != nil {
		s.list.Close()
		s.list = nil
	}
}

// removeBeneath precedes the rename of a folder. With "/", it follows a command's end.
func (s *standIns) removeBeneath(dir string) {
	s.removeWhere(func(name string, _ standIn) bool { return within(name, []string{dir}) })
}
