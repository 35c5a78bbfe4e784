package undo

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// original tracks a regular file as the run first found it, under whatever name it has since.
type original struct {
	before state
	kept   saveMethod
	// intactAt is set for a large file that was opened for writing without a copy. It is the file's ctime then.
	intactAt int64
}

// saveMethod says how a file's original content is kept.
type saveMethod uint8

const (
	// inPlace means that nothing has harmed the file, so it is not saved yet.
	inPlace saveMethod = iota
	// byLink means that the saved file is a hard link, so a write to the original would change it too.
	byLink
	// byCopy means that the saved file is independent of the original.
	byCopy
)

// newSlot returns a slot that is not in use.
func (s *Saver) newSlot() string {
	for {
		s.lastSlot++
		slot := strconv.Itoa(s.lastSlot)
		// After a crash, there may be a saved file that the log does not name.
		if !s.isInMemory || hostfs.Lstat(savedDir(s.run)+"/"+slot).Mode == 0 {
			return slot
		}
	}
}

func (s *Saver) slotEntry(slot string) hostfs.Entry {
	return hostfs.Entry{Dir: int(s.slots.Fd()), Name: slot}
}

// saveIfTracked saves a file that is in s.originals, if the act would otherwise destroy its content.
func (s *Saver) saveIfTracked(name string, info hostfs.Info, act Act) (err error) {
	if info.Kind() != unix.S_IFREG {
		return nil
	}
	id := inodeOf(info)
	if info.Links > 1 {
		// The act changes the file under its other names too.
		for _, peer := range s.otherNames[id] {
			err = errors.Join(err, s.reopen(peer))
		}
		delete(s.otherNames, id)
	}
	c := s.originals[id]
	if c == nil || err != nil {
		return err
	}
	err = s.saveOriginal(c, name, info, act)
	// Stop tracking a file that is safe or about to go, as its inode number may soon be another file's.
	if c.kept != byLink && info.Links == 1 && (c.kept == byCopy || (act == Remove && err == nil)) {
		delete(s.originals, id)
	}
	return err
}

// saveOriginal saves a file in the cheapest way that survives the act. A hard link costs nothing, but is safe only if
// the file will have no other name through which it can be written. A large file is linked even so.
func (s *Saver) saveOriginal(c *original, name string, info hostfs.Info, act Act) error {
	isLarge := info.Size > MaxRewritten
	isObject := s.isObject(name)
	isLost := c.intactAt != 0 && info.Changed != c.intactAt
	if c.intactAt == info.Changed && act != Write && s.isClosed(name) {
		// The file was opened for writing, but never written. Log that now, as this act will change its ctime.
		c.intactAt = 0
		s.logAfter(line{"intact", c.before.slot})
	}
	switch {
	case c.kept == byCopy, act == Adjust, isLost:
		return nil // the content is safe, is not at risk, or is gone already
	case act == Write || act == Touch:
		if isLarge && !s.All && !isObject {
			return s.cloneOrGiveUp(c, name, info)
		}
	case c.kept == byLink, act == Move && isLarge && !isObject:
		return nil // the content survives the act
	case isObject:
		return s.keepObject(c, name)
	case act == Remove && (isLarge || info.Links == 1):
		if s.link(c, name) {
			return nil
		}
	}
	return s.copy(c, name)
}

// link saves a file by a hard link, and reports whether it could.
func (s *Saver) link(c *original, name string) bool {
	from := s.onHost(name)
	saved := s.slotEntry(c.before.slot)
	if from.LinkTo(saved) != nil {
		return false
	}
	// The kernel followed symbolic links on the way, so check that the link is to the right file.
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

// unlinkIfStill removes the saved hard link to a file whose removal failed. The file is still in the workspace,
// where a later write would change the saved content too.
func (s *Saver) unlinkIfStill(name string, c *original) {
	info, _ := hostfs.Look(name)
	isStill := inodeOf(info) == inodeOf(c.before.Info) && c.kept == byLink && !s.isObject(name)
	if isStill && s.slotEntry(c.before.slot).Remove() == nil {
		c.kept = inPlace
	}
}

// writeSlot has write create a temporary file, and then renames that to a slot.
func (s *Saver) writeSlot(slot string, write func(temp hostfs.Entry) error) error {
	temp := s.slotEntry("new")
	err := write(temp)
	if errors.Is(err, os.ErrExist) && temp.Remove() == nil { // a crash left it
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

func (s *Saver) copy(c *original, name string) error {
	err := s.writeSlot(c.before.slot, func(temp hostfs.Entry) error {
		if s.isMasked(name) {
			return s.copyMasked(name, c.before.Info, temp)
		}
		return copyFile(name, temp)
	})
	if err == nil {
		c.kept = byCopy
	}
	return err
}

// copyFile copies a file to a new one that only the user may read.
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

// cloneFile is copyFile, but fails unless the file system can share the blocks.
func cloneFile(name string, to hostfs.Entry) error {
	return hostfs.With(name, false, func(from hostfs.Entry) error {
		if !from.CloneTo(to) {
			return unix.ENOTSUP
		}
		return nil
	})
}

// cloneOrGiveUp saves a large file by a clone. If the file system has no clones, it logs that the file is not saved.
func (s *Saver) cloneOrGiveUp(c *original, name string, info hostfs.Info) error {
	if c.intactAt != 0 {
		return nil
	}
	if s.writeSlot(c.before.slot, func(temp hostfs.Entry) error { return cloneFile(name, temp) }) == nil {
		c.kept = byCopy
		return nil
	}
	err := s.logBefore(line{"rewritten", c.before.slot})
	if err == nil {
		c.intactAt = info.Changed
	}
	return err
}

func (s *Saver) saveTarget(name, slot string) error {
	return s.writeSlot(slot, func(temp hostfs.Entry) error { return copyTarget(name, temp) })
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

// objectsDir holds copies of git's objects, for a repository on another disk than the state directory. Each copy
// is made once, and all runs link to it.
func objectsDir(recordsDir string) string { return journal.CacheDir(recordsDir) + "/objects" }

// keepObject saves one of git's objects: by a link to the object, by a link to a shared copy, or by a new copy.
func (s *Saver) keepObject(c *original, name string) error {
	if s.link(c, name) {
		return nil
	}
	dir := objectsDir(s.run.RecordsDir)
	sharedName := fmt.Sprintf("%s%s-%d", path.Base(path.Dir(name)), path.Base(name), c.before.Size)
	shared := hostfs.Own(dir + "/" + sharedName)
	saved := s.slotEntry(c.before.slot)
	if shared.LinkTo(saved) == nil {
		c.kept = byCopy
		return nil
	}
	if err := s.copy(c, name); err != nil {
		return err
	}
	// Share the copy. If that fails, the next run only makes its own.
	err := saved.LinkTo(shared)
	if hostfs.IsAbsent(err) && os.MkdirAll(dir, 0o700) == nil { //nolint:forbidigo // in the state directory
		_ = saved.LinkTo(shared)
	}
	return nil
}
