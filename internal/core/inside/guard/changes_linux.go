package guard

import (
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// changeLog remembers which guarded paths the command has touched, for the list of changed files. Undo has its own.
// Each note method takes a Place as it was before the change.
type changeLog struct {
	areas  *areas
	byPath map[string]changedPath
}

type changedPath struct {
	existed bool
	isDir   bool // nothing but a folder has been there
	// openedAt is the file's ctime if it was only opened, and so may not have been written.
	openedAt int64
}

// maxChanges bounds init's memory.
const maxChanges = 1_000_000

func (c *changeLog) has(name string) bool {
	_, isTouched := c.byPath[name]
	return isTouched
}

func (c *changeLog) HasCreated(name string) bool {
	change, isTouched := c.byPath[name]
	return isTouched && !change.existed
}

// noteChanged takes the kind (an S_IF value) of the file that is at the place now.
func (c *changeLog) noteChanged(p *Place, kind uint32) {
	if !c.areas.isGuarded(p) {
		return
	}
	change, isTouched := c.byPath[p.Path]
	if !isTouched {
		if len(c.byPath) >= maxChanges {
			return
		}
		change = changedPath{existed: p.Exists(), isDir: p.IsDir() || !p.Exists()}
	}
	change.isDir = change.isDir && kind == unix.S_IFDIR
	change.openedAt = 0
	if c.byPath == nil {
		c.byPath = map[string]changedPath{}
	}
	c.byPath[p.Path] = change
}

// noteOpened is for an existing file that was opened for writing, with those flags.
func (c *changeLog) noteOpened(p *Place, flags int) {
	truncates := flags&unix.O_TRUNC != 0
	if c.has(p.Path) && !truncates {
		return
	}
	c.noteChanged(p, unix.S_IFREG)
	if !truncates && c.has(p.Path) {
		c.byPath[p.Path] = changedPath{existed: true, openedAt: p.Info.Changed}
	}
}

// noteNewGitDir is for a new name that has made its folder a git directory.
func (c *changeLog) noteNewGitDir(p *Place) {
	if c.areas.isGuarded(p) {
		c.areas.rules.Made(path.Dir(p.Path))
	}
}

func (c *changeLog) noteRemoved(p *Place) {
	c.noteChanged(p, p.Info.Kind())
	if c.HasCreated(p.Path) {
		delete(c.byPath, p.Path)
	}
	if p.IsDir() {
		c.areas.rules.Forget(p.Path)
	}
}

// report sends the names of the files that differ. It leaves out git's own.
func (c *changeLog) report(to *reporter) {
	var batch []byte
	flush := func() {
		to.enqueue(&link.Message{Kind: link.Changed, Text: string(batch)})
		batch = nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.byPath)) {
		change := c.byPath[name]
		switch {
		case change.isDir, c.isInGitDir(name), len(name) > link.MaxToSupervisor/4:
			continue
		case change.openedAt != 0 && hostfs.Lstat(name).Changed == change.openedAt:
			continue
		}
		batch = append(append(batch, name...), 0)
		if len(batch) > link.MaxToSupervisor/2 {
			flush()
		}
	}
	if len(batch) > 0 {
		flush()
	}
	if len(c.byPath) >= maxChanges {
		to.notice("the list of changed files stops at 1,000,000")
	}
}

func (c *changeLog) isInGitDir(name string) bool {
	top, _, isInside := strings.Cut(name, "/.git/")
	if !isInside {
		return false
	}
	head := top + "/.git/HEAD"
	return c.has(head) || hostfs.Lstat(head).Mode != 0
}
