package home

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// vacate renames what the home has of its own at the sealed names, as an earlier run may have left it there.
func (s *Stay) vacate(needs Needs) error {
	var moved []string
	for _, name := range needs.Sealed {
		err := hostfs.With(s.dir+"/"+name, true, func(at hostfs.Entry) error {
			info, err := at.Stat()
			if err != nil || info.Mode == 0 || isAsNeeded(needs.Items, name, at, info) {
				return err
			}
			if holdsNothing(at, info) {
				return at.Remove()
			}
			aside, err := moveAside(at)
			moved = append(moved, path.Join(path.Dir(name), aside))
			return err
		})
		if err != nil && !hostfs.IsCutOff(err) { // what is in the way of a folder is renamed as a whole
			return fmt.Errorf("~/%s: %w", name, err)
		}
	}
	if len(moved) > 0 {
		const format = "your own set-up takes the place of what the private home had; that is kept in %s, as %s"
		s.Warnings = append(s.Warnings, fmt.Sprintf(format, s.dir, strings.Join(moved, ", ")))
	}
	return nil
}

// isAsNeeded reports whether what is at a name is the item of that name, and no more.
func isAsNeeded(items []Item, name string, at hostfs.Entry, info hostfs.Info) bool {
	i := slices.IndexFunc(items, func(item Item) bool { return item.Name == name })
	switch {
	case i < 0:
		return false
	case items[i].Kind.IsLink():
		return leadsTo(at, items[i].Content)
	case items[i].Kind == Folder:
		isBeneath := func(item Item) bool { return path.Dir(item.Name) == name }
		return info.Kind() == unix.S_IFDIR && (slices.ContainsFunc(items, isBeneath) || holdsNothing(at, info))
	}
	const ownerRead = 0o400
	data, err := at.Read(LargestCopy)
	return err == nil && string(data) == items[i].Content && info.Links == 1 && info.Mode&ownerRead != 0
}

func holdsNothing(at hostfs.Entry, info hostfs.Info) bool {
	if info.Kind() != unix.S_IFDIR {
		return info.Kind() == unix.S_IFREG && info.Size == 0
	}
	const readAndSearch = 0o500
	return at.Each(readAndSearch, func(hostfs.Entry, uint32) error { return unix.ENOTEMPTY }) == nil
}
