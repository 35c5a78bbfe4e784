package guard

import (
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// removePrivate deletes a file or folder of the sandbox's own. A copy-on-write cache is a mount, which nothing can
// remove. Once it is empty its removal counts as done, so that the likes of `npm cache clean` succeed.
func (a *areas) removePrivate(p *Place, act func() error) error {
	err := act()
	switch {
	case !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENOTEMPTY), !p.IsDir(), !a.leadsToCache(p.Path):
		return err
	case a.isEmptiedCache(p.Path):
		return nil
	}
	return unix.ENOTEMPTY // Node.js empties a folder only after this answer
}

// leadsToCache is true for a mount of a cache or within one, and for the private folders above it.
func (a *areas) leadsToCache(dir string) bool {
	isNear := func(m link.Mount) bool {
		return m.Op == link.Overlay && (paths.Within(m.Path, dir) || paths.Within(dir, m.Path))
	}
	isBeneath := func(m link.Mount) bool { return paths.Within(m.Path, dir) }
	return slices.ContainsFunc(a.mounts, isNear) && slices.ContainsFunc(a.mounts, isBeneath) && !a.hasGuardedRoot(dir)
}

// isEmptiedCache reports whether a folder holds nothing but the mounts of empty caches, and the folders above them.
func (a *areas) isEmptiedCache(dir string) bool {
	entries, _, err := hostfs.List(dir, 0)
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		name := dir + "/" + entry.Name()
		return !entry.IsDir() || !a.leadsToCache(name) || !a.isEmptiedCache(name)
	})
}
