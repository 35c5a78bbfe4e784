package search

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Inode identifies a file, whatever its name.
type Inode struct{ Device, Number uint64 }

// InodeOf returns the Inode in a file's status.
func InodeOf(info hostfs.Info) Inode { return Inode{info.Device, info.Inode} }

// HardLinks returns the names that some regular files have in some folders.
func (c *Cache) HardLinks(files map[Inode]bool, folders ...[]Folder) (names []string) {
	if len(files) == 0 {
		return nil
	}
	context := sha256.Sum256(fmt.Append(nil, files)) // fmt sorts the keys
	for _, folder := range slices.Concat(folders...) {
		list := func() (string, int) { return linksIn(folder.Path, files) }
		var bases string
		if folder.Info.Mode == 0 {
			bases, _ = list()
		} else {
			bases = c.Answer("links "+folder.Path, string(context[:]), list, folder.Info)
		}
		for base := range strings.SplitSeq(bases, "/") {
			if base != "" {
				names = append(names, join(folder.Path, base))
			}
		}
	}
	return names
}

func linksIn(dir string, files map[Inode]bool) (bases string, cost int) {
	const costOfStat = 4
	err := hostfs.With(dir, false, func(folder hostfs.Entry) error {
		return folder.Each(0, func(child hostfs.Entry, kind uint32) error {
			cost += costOfStat
			if info, _ := child.Stat(); kind == unix.S_IFREG && files[InodeOf(info)] {
				bases += child.Name + "/"
			}
			return nil
		})
	})
	if err != nil {
		return bases, 0
	}
	return bases, cost + 1
}
