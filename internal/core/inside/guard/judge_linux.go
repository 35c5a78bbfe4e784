package guard

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/undo"
)

func within(name string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(name, dir) })
}

// isServed reports whether a write there is for the guard to perform.
func (g *Guard) isServed(p *place) bool {
	if g.view != nil {
		return g.view.isWritable(p.path)
	}
	return within(p.path, g.GuardWritten)
}

// isInGuarded is false for the sandbox's own folders, which with no mounts may lie in a place of the host's.
func (g *Guard) isInGuarded(p *place) bool {
	root := g.rules.Root(p.path)
	isOwn := func(dir string) bool { return paths.Within(p.path, dir) && paths.Within(dir, root) }
	return root != "" && (g.view == nil || !slices.ContainsFunc(g.scratch, isOwn))
}

func (g *Guard) isWritable(p *place) bool { return g.isServed(p) || within(p.path, g.scratch) }

// isGuarded is false for a file that has no name any more.
func (g *Guard) isGuarded(p *place) bool {
	return g.isInGuarded(p) && (p.Name != "" || p.info.Links > 0)
}

// isStream reports whether a path leads, by way of a descriptor, to a file that the caller of Cordon opened.
func (g *Guard) isStream(p *place) bool {
	return p.Name == "" && slices.ContainsFunc(g.streams, func(s hostfs.Info) bool { return s.Device == p.info.Device && s.Inode == p.info.Inode })
}

func violation(name string, verdict protect.Verdict) error {
	if verdict.Class == protect.Free {
		return nil
	}
	return &protect.Violation{Path: name, Verdict: verdict}
}

// classify takes a path that is held for quarantine as free.
func (g *Guard) classify(name string, kind uint32) protect.Verdict {
	verdict := g.rules.Classify(name, kind)
	if isHoldable(verdict) && g.isHeld(name) {
		return protect.Verdict{}
	}
	return verdict
}

// judge classifies a place, after protecting all that the links on the way to it lead to.
func (g *Guard) judge(p *place, kind uint32) protect.Verdict {
	if !g.isGuarded(p) {
		return protect.Verdict{}
	}
	g.rules.Approach(p.path)
	for _, crossed := range p.links {
		if !g.isHeld(crossed) {
			g.rules.Inspect(crossed, unix.S_IFLNK)
		}
	}
	return g.classify(p.path, kind)
}

// kindAtRest is how a file that exists is classified. A link that is there
// already is not subject to the rules on where one may be made.
func kindAtRest(kind uint32) uint32 {
	if kind == unix.S_IFDIR {
		return kind
	}
	return unix.S_IFREG
}

// checkChange judges a change to the content or the attributes of a file that exists.
func (g *Guard) checkChange(p *place) error {
	if err := violation(p.path, g.judge(p, kindAtRest(p.info.Kind()))); err != nil {
		return err
	}
	if other := g.rules.AliasOf(p.info.Device, p.info.Inode); other != "" && hostfs.Lstat(other).Inode == p.info.Inode {
		return violation(other, g.classify(other, unix.S_IFREG))
	}
	return nil
}

// checkCreate judges a new name, or a new file in the place of another.
func (g *Guard) checkCreate(p *place, kind uint32) error {
	verdict := g.judge(p, kind)
	isTracked := verdict.Class == protect.Named || verdict.Class == protect.Listed
	switch {
	case verdict.Class == protect.Free:
		return g.checkShape(p)
	case verdict.Class == protect.Denied || p.exists():
	case kind == unix.S_IFDIR && (g.rules.LeadsToLifted(p.path) || (isTracked && g.isTrackedFolder(p.path))):
		return nil
	case isHoldable(verdict) && g.mayHold(p.path):
		return g.hold(p.path)
	case kind == unix.S_IFDIR && verdict.Class == protect.Named && protect.LeadsToAgentWork(g.rules.Root(p.path), p.path):
		return nil
	}
	return violation(p.path, verdict)
}

// checkRemove judges the removal of a name.
func (g *Guard) checkRemove(name string, kind uint32, verdict protect.Verdict) error {
	switch {
	case verdict.Class == protect.Free:
		return violation(name, g.rules.Keeps(name))
	case verdict.Class == protect.Denied:
	case g.isCreated(name), kind == unix.S_IFREG && g.rules.MayRemove(name, verdict.Class):
		return g.dropIndexes(name, verdict)
	}
	return violation(name, verdict)
}

// dropIndexes removes the indexes that git would read differently without a file.
func (g *Guard) dropIndexes(name string, verdict protect.Verdict) error {
	for _, index := range g.rules.Outlived(name, verdict.Class) {
		if err := g.at(index, func(p *place) error { return g.perform(p, undo.Remove, p.Remove) }); err != nil {
			return err
		}
	}
	return nil
}

// checkShape vets a folder that a new name would turn into a git directory.
func (g *Guard) checkShape(p *place) error {
	if p.exists() || !g.isGuarded(p) || !protect.Completes(p.path) {
		return nil
	}
	dir := path.Dir(p.path)
	judged, err := g.rules.CheckGitDir(p.Sibling("."), dir)
	if err == nil {
		err = g.rewrite(dir, judged)
	}
	return err
}

// rewrite gives judged files new inodes, which no descriptor or other name leads to.
func (g *Guard) rewrite(dir string, judged map[string][]byte) error {
	for name, data := range judged {
		err := g.at(dir+"/"+name, func(p *place) error { return g.install(p, content{data, p.info.Mode&0o755 | 0o400, p.info.Modified}) })
		if err != nil {
			return err
		}
	}
	return nil
}

// at calls use for the place at a real path.
func (g *Guard) at(name string, use func(*place) error) error {
	if err := g.lock(); err != nil {
		return err
	}
	return hostfs.With(name, false, func(entry hostfs.Entry) error {
		info, err := entry.Stat()
		if err != nil {
			return err
		}
		return use(&place{Entry: entry, path: name, info: info})
	})
}

// Work-tree files of a repository that this run made are held: the command may
// write them, and they go to quarantine when it ends.

func isHoldable(verdict protect.Verdict) bool {
	return verdict.Class == protect.Named || verdict.Class == protect.Modules
}

func (g *Guard) isHeld(name string) bool {
	for ; len(g.held) > 0 && name != "/"; name = path.Dir(name) {
		if g.held[name] {
			return true
		}
	}
	return false
}

// mayHold asks for git where the folder is an old one: `git init` must not be a way past every protection there.
func (g *Guard) mayHold(name string) bool {
	if g.Warm && len(g.running) == 0 {
		return false // no command's end would take it away
	}
	tree := g.rules.TreeOf(name)
	return g.RecordsDir >= 0 && tree != nil && g.rules.IsNew(tree) && (g.isCreated(tree.Top) || g.isGit())
}

func (g *Guard) hold(name string) error {
	g.useUmask(ownUmask)
	err := g.run.Hold(name)
	if err == nil {
		g.held[name] = true
		g.noteHolder(name)
	}
	return err
}
