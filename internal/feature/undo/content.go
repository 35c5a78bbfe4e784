package undo

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// content is a regular file as the run first found it.
type content struct {
	before state
	kept   keeping
	// intactAt is the ctime that a large file had as it was opened for writing, with no copy.
	intactAt int64
}

// keeping says how a file's content is kept.
type keeping uint8

const (
	// inPlace: nothing has harmed the file, so it is not saved yet.
	inPlace keeping = iota
	// byLink: the saved file is the very same one.
	byLink
	byCopy
)

func (s *Saver) newSlot() string {
	for {
		s.lastSlot++
		slot := strconv.Itoa(s.lastSlot)
		// A crash may have left a file that no line names.
		if !s.isOffline || hostfs.Lstat(savedDir(s.run)+"/"+slot).Mode == 0 {
			return slot
		}
	}
}

func (s *Saver) slotEntry(slot string) hostfs.Entry {
	return hostfs.Entry{Dir: int(s.slots.Fd()), Name: slot}
}

// secureKnown saves a file that the run has come upon, if the act would otherwise lose it.
func (s *Saver) secureKnown(name string, info hostfs.Info, act Act) (err error) {
	if info.Kind() != unix.S_IFREG {
		return nil
	}
	id := inodeOf(info)
	if info.Links > 1 {
		for _, peer := range s.peers[id] {
			err = errors.Join(err, s.reopen(peer))
		}
		delete(s.peers, id)
	}
	c := s.contents[id]
	if c == nil || err != nil {
		return err
	}
	err = s.secure(c, name, info, act)
	// The inode's number may soon be another file's.
	if c.kept != byLink && info.Links == 1 && (c.kept == byCopy || (act == Remove && err == nil)) {
		delete(s.contents, id)
	}
	return err
}

// secure takes a link where the file will have no other name to be written by, as that costs nothing.
func (s *Saver) secure(c *content, name string, info hostfs.Info, act Act) error {
	isLarge, isObject := info.Size > MaxRewritten, s.isObject(name)
	isLost := c.intactAt != 0 && info.Changed != c.intactAt
	if c.intactAt == info.Changed && act != Write && s.isClosed(name) {
		// It was opened for writing, and never written. This act is about to change its ctime.
		c.intactAt = 0
		s.note(line{"intact", c.before.slot})
	}
	switch {
	case c.kept == byCopy, act == Adjust, isLost:
		return nil
	case act == Write || act == Touch:
		if isLarge && !s.All && !isObject {
			return s.cloneOrGiveUp(c, name, info)
		}
	case c.kept == byLink, act == Move && isLarge && !isObject:
		return nil
	case isObject:
		return s.keepObject(c, name)
	case act == Remove && (isLarge || info.Links == 1):
		if s.link(c, name) {
			return nil
		}
	}
	return s.copy(c, name)
}

// link reports whether it could.
func (s *Saver) link(c *content, name string) bool {
	from := hostfs.Own(name)
	for root, fd := range s.Mounts {
		if paths.Within(name, root) {
			from = hostfs.Entry{Dir: fd, Name: "." + strings.TrimPrefix(name, strings.TrimSuffix(root, "/"))}
		}
	}
	saved := s.slotEntry(c.before.slot)
	if from.LinkTo(saved) != nil {
		return false
	}
	// The path is followed with no care, so it may have led elsewhere.
	if info, _ := saved.Stat(); inodeOf(info) != inodeOf(c.before.Info) {
		_ = saved.Remove()
		return false
	}
	c.kept = byLink
	if last := len(s.acts) - 1; last >= 0 && s.acts[last].name == name {
		s.acts[last].linked = c
	}
	return true
}

// unlinkIfStill takes back the link to a file that was not removed after all, as its owner could write to it.
func (s *Saver) unlinkIfStill(name string, c *content) {
	info, _ := hostfs.Look(name)
	isStill := inodeOf(info) == inodeOf(c.before.Info) && c.kept == byLink && !s.isObject(name)
	if isStill && s.slotEntry(c.before.slot).Remove() == nil {
		c.kept = inPlace
	}
}

// fill replaces a slot's file with what write makes of a temporary one.
func (s *Saver) fill(slot string, write func(temp hostfs.Entry) error) error {
	temp := s.slotEntry("new")
	err := write(temp)
	if errors.Is(err, os.ErrExist) && temp.Remove() == nil { // from a crash
		err = write(temp)
	}
	if err == nil {
		err = temp.MoveTo(s.slotEntry(slot))
	}
	if err != nil {
		_ = temp.Remove()
	}
	return err
}

func (s *Saver) copy(c *content, name string) error {
	err := s.fill(c.before.slot, func(temp hostfs.Entry) error { return copyFile(name, temp) })
	if err == nil {
		c.kept = byCopy
	}
	return err
}

// copyFile makes a file that only the user may read.
func copyFile(name string, to hostfs.Entry) error {
	return hostfs.With(name, false, func(from hostfs.Entry) error {
		if hostfs.ClonesByName && from.CloneTo(to) {
			return nil
		}
		file, err := to.Create(0o600)
		if err != nil {
			return err
		}
		return errors.Join(from.CopyInto(file), file.Close())
	})
}

func cloneFile(name string, to hostfs.Entry) error {
	return hostfs.With(name, false, func(from hostfs.Entry) error {
		if !from.CloneTo(to) {
			return unix.ENOTSUP
		}
		return nil
	})
}

func (s *Saver) cloneOrGiveUp(c *content, name string, info hostfs.Info) error {
	if c.intactAt != 0 {
		return nil
	} else if s.fill(c.before.slot, func(temp hostfs.Entry) error { return cloneFile(name, temp) }) == nil {
		c.kept = byCopy
		return nil
	}
	err := s.write(line{"rewritten", c.before.slot})
	if err == nil {
		c.intactAt = info.Changed
	}
	return err
}

func (s *Saver) saveTarget(name, slot string) error {
	return s.fill(slot, func(temp hostfs.Entry) error { return copyTarget(name, temp) })
}

// copyTarget makes a file that holds a link's target.
func copyTarget(name string, to hostfs.Entry) error {
	return hostfs.With(name, false, func(from hostfs.Entry) error {
		target, err := from.Readlink()
		if err != nil {
			return err
		}
		file, err := to.Create(0o600)
		if err != nil {
			return err
		}
		_, err = file.WriteString(target)
		return errors.Join(err, file.Close())
	})
}

// objectsDir has copies of git's objects, where the repository is on another disk. Each is made once for all runs.
func objectsDir(recordsDir string) string { return journal.CacheDir(recordsDir) + "/objects" }

func (s *Saver) keepObject(c *content, name string) error {
	if s.link(c, name) {
		return nil
	}
	dir := objectsDir(s.run.RecordsDir)
	shared := hostfs.Own(fmt.Sprintf("%s/%s%s-%d", dir, path.Base(path.Dir(name)), path.Base(name), c.before.Size))
	saved := s.slotEntry(c.before.slot)
	if shared.LinkTo(saved) == nil {
		c.kept = byCopy
		return nil
	} else if err := s.copy(c, name); err != nil {
		return err
	}
	if err := saved.LinkTo(shared); hostfs.IsAbsent(err) && os.MkdirAll(dir, 0o700) == nil {
		_ = saved.LinkTo(shared) // without it, the next run only makes its own copy
	}
	return nil
}
