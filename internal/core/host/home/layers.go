package home

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Layer has the two folders that overlayfs needs to take writes.
//
// Only one overlay at a time can use them, so each run takes a slot. In slot 0, the upper folder is the home's own. A
// run that starts meanwhile takes a spare slot, whose writes a later start merges into the home.
type Layer struct{ Upper, Work string }

func slotsDir(home string) string { return SideDir(home) + "/slots-v1" }

func (s *Stay) slotDir(slot int) string { return slotsDir(s.dir) + "/" + strconv.Itoa(slot) }

// HasWritten reports whether any run has left something in a folder of a home, also in a slot that is yet to be merged.
func HasWritten(home, name string) bool {
	if !isEmpty(home + "/" + name) {
		return true
	}
	slots, _, _ := hostfs.List(slotsDir(home), 0)
	return slices.ContainsFunc(slots, func(slot fs.DirEntry) bool {
		return !isEmpty(slotsDir(home) + "/" + slot.Name() + "/upper/" + name)
	})
}

func isEmpty(dir string) bool {
	if info, _ := hostfs.Peek(dir); info.Kind() != unix.S_IFDIR {
		return true
	}
	entries, _, _ := hostfs.List(dir, 1)
	return len(entries) == 0
}

func (s *Stay) takeSlot() (slot int, err error) {
	for ; ; slot++ {
		unlock, err := tryLock(s.slotDir(slot))
		if err == nil {
			s.unlocks = append(s.unlocks, unlock)
		}
		if !errors.Is(err, hostfs.ErrLocked) {
			return slot, err
		}
	}
}

func (s *Stay) prepareLayers(slot int, overlays []string) error {
	for i, name := range overlays {
		layer := Layer{Upper: s.dir + "/" + name, Work: s.slotDir(slot) + "/work/" + strconv.Itoa(i)}
		if slot > 0 {
			layer.Upper = s.slotDir(slot) + "/upper/" + name
		}
		// A volatile overlay leaves this mark, and the kernel refuses a work folder that has it.
		if err := hostfs.RemoveAll(layer.Work + "/work/incompat"); err != nil {
			return err
		}
		for _, dir := range []string{layer.Upper, layer.Work} {
			if info, _ := hostfs.Peek(dir); info.Kind() == unix.S_IFDIR {
				continue
			}
			if err := hostfs.MakeDir(dir, 0o755); err != nil {
				return err
			}
		}
		s.Layers = append(s.Layers, layer)
	}
	return nil
}

// mergeSpareSlots moves what ended runs have left in their slots into the home. No other run may have slot 0.
func (s *Stay) mergeSpareSlots() {
	slots, _, _ := hostfs.List(slotsDir(s.dir), 0)
	for _, slot := range slots {
		dir := slotsDir(s.dir) + "/" + slot.Name()
		if dir == s.slotDir(0) {
			continue
		}
		unlock, err := tryLock(dir)
		if err != nil {
			continue
		}
		// After an error the rest stays in the slot, and the next start tries again.
		if err := mergeFolders(dir+"/upper", s.dir); err == nil || hostfs.IsAbsent(err) {
			_ = hostfs.RemoveAll(dir)
		}
		unlock()
	}
}

// mergeFolders moves all that is in one upper folder into another, as if the first lay over the second.
func mergeFolders(from, into string) error {
	return hostfs.With(from, false, func(folder hostfs.Entry) error {
		return folder.Each(0o200, func(child hostfs.Entry, kind uint32) error {
			name := "/" + child.Name
			if old, _ := hostfs.Look(into + name); kind == unix.S_IFDIR && old.Kind() == kind && !isOpaque(child) {
				return mergeFolders(from+name, into+name)
			}
			return hostfs.With(into+name, true, func(to hostfs.Entry) error { return replace(to, child) })
		})
	})
}

func replace(old, with hostfs.Entry) error {
	info, err := with.Stat()
	if err != nil {
		return err
	}
	if err := old.RemoveAll(); err != nil {
		return err
	}
	if info.Kind() != unix.S_IFDIR {
		return with.MoveTo(old)
	}
	// Moving a folder takes permission to write to it, which Go's modules lack.
	return errors.Join(keepOpen(with), with.MoveTo(old), old.Chmod(info.Mode&0o7777))
}

// isOpaque reports whether a folder was deleted and made anew, so that it hides what lies beneath it.
func isOpaque(folder hostfs.Entry) bool {
	fd, err := unix.Openat(folder.Dir, folder.Name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var value [1]byte
	_, err = unix.Fgetxattr(fd, "user.overlay.opaque", value[:])
	return err == nil && value[0] == 'y'
}
