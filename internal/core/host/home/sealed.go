package home

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// vacancy clears the sealed names of one home.
type vacancy struct {
	needs   Needs
	isAlone bool
	items   map[string]Item
	// parents has the folders that hold an item, or a fresh name.
	parents map[string]bool
	// moved has the new names of what was in the way.
	moved []string
}

// vacate renames what the home has of its own at the sealed names, as an earlier run may have left it there.
func (s *Stay) vacate(needs Needs, isAlone bool) error {
	if len(needs.Sealed) == 0 {
		return nil
	}
	v := vacancy{needs: needs, isAlone: isAlone, items: map[string]Item{}, parents: map[string]bool{}}
	for _, item := range needs.Items {
		v.items[item.Name], v.parents[path.Dir(item.Name)] = item, true
	}
	for _, name := range needs.Fresh {
		v.parents[path.Dir(name)] = true
	}
	for _, name := range needs.Sealed {
		before := len(v.moved)
		err := hostfs.With(s.dir+"/"+name, true, func(at hostfs.Entry) error { return v.clear(name, at, at) })
		for i := before; i < len(v.moved); i++ {
			v.moved[i] = path.Join(path.Dir(name), v.moved[i])
		}
		if err != nil && !hostfs.IsCutOff(err) { // what is in the way of a folder is renamed as a whole
			return fmt.Errorf("~/%s: %w", name, err)
		}
	}
	if len(v.moved) > 0 {
		const format = "your own set-up takes the place of what the private home had; that is kept in %s, as %s"
		s.Warnings = append(s.Warnings, fmt.Sprintf(format, s.dir, strings.Join(v.moved, ", ")))
	}
	return nil
}

// clear moves what is at a name, unless it is the item of that name. It goes beside top, the sealed name that holds it.
func (v *vacancy) clear(name string, at, top hostfs.Entry) error {
	const all = 0o700
	info, err := at.Stat()
	switch {
	case err != nil || info.Mode == 0:
		return err
	case slices.Contains(v.needs.Fresh, name) && v.isAlone:
		return at.RemoveAll()
	case slices.Contains(v.needs.Fresh, name):
		return nil
	case v.parents[name] && info.Kind() == unix.S_IFDIR:
		return at.Each(all, func(child hostfs.Entry, _ uint32) error {
			return v.clear(name+"/"+child.Name, child, top)
		})
	case isItem(v.items[name], at, info):
		return nil
	case holdsNothing(at, info):
		return at.Remove()
	}
	aside := top.Sibling(asideName(at.Name))
	v.moved = append(v.moved, aside.Name)
	return at.MoveTo(aside)
}

// isItem reports whether an entry is an item, and no more than that.
func isItem(item Item, at hostfs.Entry, info hostfs.Info) bool {
	const ownerRead = 0o400
	switch item.Kind {
	case "":
		return false
	case Link, Shortcut:
		return leadsTo(at, item.Content)
	case Folder:
		return info.Kind() == unix.S_IFDIR && holdsNothing(at, info)
	default:
		data, err := at.Read(LargestCopy)
		return err == nil && string(data) == item.Content && info.Links == 1 && info.Mode&ownerRead != 0
	}
}

func holdsNothing(at hostfs.Entry, info hostfs.Info) bool {
	const readAndSearch = 0o500
	if info.Kind() != unix.S_IFDIR {
		return info.Kind() == unix.S_IFREG && info.Size == 0
	}
	return at.Each(readAndSearch, func(hostfs.Entry, uint32) error { return unix.ENOTEMPTY }) == nil
}
