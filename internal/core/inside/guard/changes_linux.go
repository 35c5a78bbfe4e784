package guard

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/undo"
)

// change is what the guard remembers of a path that the command touched.
type change struct {
	existed, isDir bool
	// opened is the file's ctime, if it was only opened and may not have been written.
	opened int64
}

// maxChanges bounds init's memory. Undo has its own list.
const maxChanges = 1_000_000

func (g *Guard) isCreated(name string) bool {
	c, touched := g.changes[name]
	return touched && !c.existed
}

// changed notes a change to a place, whose info is from before that.
func (g *Guard) changed(p *place, isDir bool) {
	if !g.isGuarded(p) {
		return
	}
	c, touched := g.changes[p.path]
	if !touched {
		c = change{existed: p.exists(), isDir: p.isDir() || !p.exists()}
	}
	if c.isDir, c.opened = c.isDir && isDir, 0; touched || len(g.changes) < maxChanges {
		g.changes[p.path] = c
	}
}

// created notes a new name.
func (g *Guard) created(p *place, kind uint32, completes bool) {
	if g.changed(p, kind == unix.S_IFDIR); completes && g.isGuarded(p) {
		g.rules.Made(path.Dir(p.path))
	}
}

func (g *Guard) removed(p *place) {
	if g.changed(p, p.isDir()); g.isCreated(p.path) {
		delete(g.changes, p.path)
	}
	if p.isDir() {
		g.rules.Forget(p.path)
	}
}

// perform saves a place, and acts on it.
func (g *Guard) perform(p *place, how undo.Act, act func() error) error {
	err := g.save(p, how)
	if err == nil {
		err = act()
	}
	if errors.Is(err, unix.EROFS) {
		g.report(link.ReadOnly, p.path, "")
	}
	return err
}

// create judges a new name, and makes it under the caller's umask.
func (g *Guard) create(p *place, kind uint32, act func() error) error {
	if err := g.checkCreate(p, kind); err != nil {
		return err
	}
	completes := protect.Completes(p.path)
	err := g.perform(p, undo.Write, func() error {
		g.useUmask(g.callerUmask())
		return act()
	})
	if err == nil {
		g.created(p, kind, completes)
	}
	return err
}

func (g *Guard) isInRepository(name string) bool {
	top, _, inside := strings.Cut(name, "/.git/")
	if !inside {
		return false
	}
	_, touched := g.changes[top+"/.git/HEAD"]
	return touched || hostfs.Lstat(top+"/.git/HEAD").Mode != 0
}

// reportChanges lists the files that differ, but not git's own.
func (g *Guard) reportChanges() {
	var batch []byte
	flush := func() {
		g.outbox, batch = append(g.outbox, &link.Message{Kind: link.Changed, Text: string(batch)}), nil
	}
	for _, name := range slices.Sorted(maps.Keys(g.changes)) {
		c := g.changes[name]
		if c.isDir || g.isInRepository(name) || len(name) > link.MaxToSupervisor/4 || (!c.existed && g.isHeld(name)) ||
			(c.opened != 0 && hostfs.Lstat(name).Changed == c.opened) {
			continue
		}
		if batch = append(append(batch, name...), 0); len(batch) > link.MaxToSupervisor/2 {
			flush()
		}
	}
	if len(batch) > 0 {
		flush()
	}
	if len(g.changes) >= maxChanges {
		g.notice("the list of changed files stops at 1,000,000")
	}
}
