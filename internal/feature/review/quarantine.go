package review

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// A quarantined file or folder is at RUN/quarantine/SLOT/NAME. Only a block says where it came from, and that may be
// in a later run's record, if its own run was killed.

const quarantineWords = "in quarantine at "

// moved is one thing in quarantine.
type moved struct {
	run   journal.Run
	place string
	// from is its path in the workspace. If no record has that, it is the place.
	from, reason string
}

// movedAside returns what is in a workspace's quarantines, the latest run's first.
func movedAside(recordsDir string) (all []moved) {
	runs := journal.RunsWithFiles(recordsDir)
	slices.SortFunc(runs, func(a, b journal.Run) int { return strings.Compare(b.ID, a.ID) })
	for _, run := range runs {
		slots, _, _ := hostfs.List(run.Aside(), 0)
		if len(slots) == 0 || run.IsBusy() {
			continue
		}
		for _, slot := range slots {
			dir := run.Aside() + "/" + slot.Name()
			entries, _, _ := hostfs.List(dir, 0)
			for _, entry := range entries {
				place := dir + "/" + entry.Name()
				all = append(all, moved{run, place, place, "a run left it where it could not stay"})
			}
		}
	}
	if len(all) == 0 {
		return nil
	}
	blocks := quarantineBlocks(recordsDir)
	for i := range all {
		all[i].identify(blocks)
	}
	return all
}

// quarantineBlocks returns the blocks that name a place in quarantine, by RUN/quarantine/SLOT. The rest of the place
// does not count, as the state directory may have moved.
func quarantineBlocks(recordsDir string) map[string]journal.Block {
	blocks := map[string]journal.Block{}
	for _, run := range journal.Runs(recordsDir) {
		record, _ := run.Record()
		for _, block := range record.Blocked {
			_, place, _ := strings.Cut(block.Hint, quarantineWords)
			if at := strings.LastIndex(place, "/quarantine/"); at > 0 {
				slot, _, _ := strings.Cut(place[at+len("/quarantine/"):], "/")
				blocks[path.Base(place[:at])+"/quarantine/"+slot] = block
			}
		}
	}
	return blocks
}

// identify takes the path from a block. Its text is escaped, so a backslash in a folder's name leaves it in doubt.
func (m *moved) identify(blocks map[string]journal.Block) {
	slot, name := path.Split(strings.TrimPrefix(m.place, m.run.RecordsDir+"/"))
	block := blocks[path.Clean(slot)]
	dir, shown := path.Split(block.What)
	if path.IsAbs(dir) && !strings.Contains(dir, `\`) && shown == printable.Line(name) {
		m.from = path.Join(dir, name)
		m.reason, _, _ = strings.Cut(block.Hint, ";")
	}
}

// quarantined returns an item for each file, link and empty folder in a workspace's quarantines.
func quarantined(recordsDir string) (items []*Item) {
	room := held.MaxBytes
	for _, m := range movedAside(recordsDir) {
		add := func(entry hostfs.Entry, place string, kind uint32) error {
			if item := m.read(entry, place, kind, room); item != nil {
				room -= len(item.Data)
				items = append(items, item)
			}
			return nil
		}
		top := hostfs.Own(m.place)
		kind := hostfs.Lstat(m.place).Kind()
		_ = add(top, m.place, kind)
		if kind == unix.S_IFDIR {
			_ = top.Descend(m.place, add) // what cannot be listed stays there
		}
	}
	return items
}

// read returns nil for a folder with something in it, as applying that makes the folder.
func (m *moved) read(entry hostfs.Entry, place string, kind uint32, room int) *Item {
	write := &held.Write{Path: m.from + place[len(m.place):], Reason: m.reason, Run: m.run.ID}
	write.IsRefused = strings.HasPrefix(m.reason, "denied") || path.Base(write.Path) == "cordon.toml"
	item := &Item{Write: write, Aside: place}
	info, err := entry.Stat()
	write.Mode = info.Mode
	switch {
	case err != nil:
	case kind == unix.S_IFDIR:
		if entry.Each(0, func(hostfs.Entry, uint32) error { return unix.ENOTEMPTY }) != nil {
			return nil
		}
	case kind != unix.S_IFREG && kind != unix.S_IFLNK:
		err = errors.New("it is neither a file nor a link")
	case info.Size > int64(min(room, held.MaxFile)):
		err = errors.New("it is too large to review")
	default:
		write.File, err = held.ReadFile(entry)
	}
	if err != nil {
		item.Obstacle = err.Error()
	} else if m.from == m.place {
		item.Obstacle = "no record says where it came from"
	}
	return item
}

// removeAside deletes a quarantined item, and the folders that are empty without it, up to the records folder.
func (r *Review) removeAside(item *Item) error {
	if err := hostfs.With(item.Aside, true, hostfs.Entry.Remove); err != nil && !hostfs.IsCutOff(err) {
		return err
	}
	dir := path.Dir(item.Aside)
	for len(dir) > len(r.RecordsDir) && hostfs.Own(dir).Remove() == nil {
		dir = path.Dir(dir)
	}
	return nil
}
