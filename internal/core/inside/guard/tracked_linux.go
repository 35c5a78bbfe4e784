package guard

import (
	"crypto/sha256"
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/undo"
)

// putOff is an unlink that git believes done.
type putOff struct {
	tid     int
	verdict protect.Verdict
}

type version struct {
	digest [sha256.Size]byte
	runs   bool
}

func versionOf(data []byte, mode uint32) version {
	return version{sha256.Sum256(data), mode&0o111 != 0}
}

func mayBeTracked(verdict protect.Verdict) bool {
	return verdict.Class == protect.Named || verdict.Class == protect.Listed || verdict.Class == protect.Modules
}

// tracks reports whether a local branch held something at a path that matches.
func (g *Guard) tracks(name string, matches func(*gitrepo.Repo, gitrepo.Entry) bool) bool {
	if g.Warm {
		g.rules.Approach(name) // the rules may have been refreshed
	}
	repo, entries := g.rules.Tracked(name)
	return slices.ContainsFunc(entries, func(entry gitrepo.Entry) bool { return matches(repo, entry) })
}

func (g *Guard) tracksMode(name string, modes ...uint32) bool {
	return g.tracks(name, func(_ *gitrepo.Repo, entry gitrepo.Entry) bool { return slices.Contains(modes, entry.Mode) })
}

func (g *Guard) tracksContent(name string, data []byte, modes ...uint32) bool {
	return g.tracks(name, func(repo *gitrepo.Repo, entry gitrepo.Entry) bool {
		return slices.Contains(modes, entry.Mode) && repo.IsBlob(entry.ID, data)
	})
}

func (g *Guard) isTrackedFolder(name string) bool {
	return g.isGit() && g.tracksMode(name, gitrepo.ModeTree, gitrepo.ModeModule)
}

func (g *Guard) isKnown(name string, data []byte, mode uint32) bool {
	if original, replaced := g.git.originals[name]; replaced && original == versionOf(data, mode) {
		return true
	} else if mode&0o111 != 0 {
		return g.tracksContent(name, data, gitrepo.ModeProgram)
	}
	return g.tracksContent(name, data, gitrepo.ModeFile)
}

func (g *Guard) checkOut(p *place, old []byte, c content) error {
	if _, touched := g.changes[p.path]; !touched && p.info.Kind() == unix.S_IFREG {
		if g.git.originals == nil {
			g.git.originals = map[string]version{}
		}
		g.git.originals[p.path] = versionOf(old, p.info.Mode)
	}
	err := g.install(p, c)
	if err == nil {
		g.noticeCheckout(p.path)
	}
	return err
}

func (g *Guard) noticeCheckout(name string) {
	g.notice("git changed the protected " + name + " to a version from a local branch")
}

// isTrackedLink allows a checkout of a link only if what it leads to has been protected all along.
func (g *Guard) isTrackedLink(p *place, verdict protect.Verdict, target string) bool {
	if !mayBeTracked(verdict) || !g.isGit() || !g.tracksContent(p.path, []byte(target), gitrepo.ModeLink) {
		return false
	}
	if !path.IsAbs(target) {
		target = path.Dir(p.path) + "/" + target
	}
	leads := hostfs.Resolve(target)
	for _, step := range append(leads.Links, hostfs.Link{Path: leads.Path}) {
		if g.rules.Root(step.Path) != "" && g.classify(step.Path, unix.S_IFREG).Class == protect.Free {
			return false
		}
	}
	return true
}

func (g *Guard) checkOutLink(p *place, target string) error {
	delete(g.git.unlinked, p.path)
	err := g.replace(p, func(temp hostfs.Entry) error { return unix.Symlinkat(target, temp.Dir, temp.Name) })
	if err == nil {
		g.noticeCheckout(p.path)
		g.rules.Inspect(p.path, unix.S_IFLNK)
	}
	return err
}

var errPutOff = errors.New("put off")

func (g *Guard) isUnlinked(name string) bool {
	pending, found := g.git.unlinked[name]
	return found && pending.tid == int(g.now.tid)
}

// excuseUnlink returns nil if a protected path may go after all, errPutOff if
// git may be about to write it again, and else the refusal.
func (g *Guard) excuseUnlink(p *place, verdict protect.Verdict, refusal error) error {
	if !mayBeTracked(verdict) {
		return refusal
	}
	tree := g.rules.TreeOf(p.path)
	disposable := tree != nil && g.rules.IsDisposable(tree)
	switch {
	case p.isDir() && (disposable || g.isGit()), !p.isDir() && disposable && g.isAsTracked(p):
		return nil
	case p.isDir() || !g.isGit() || !g.tracksMode(p.path, gitrepo.ModeFile, gitrepo.ModeProgram, gitrepo.ModeLink):
		return refusal
	}
	if g.git.unlinked == nil {
		g.git.unlinked = map[string]putOff{}
	}
	g.git.unlinked[p.path] = putOff{int(g.now.tid), verdict}
	return errPutOff
}

// isAsTracked reports whether a file could be checked out again as it is.
func (g *Guard) isAsTracked(p *place) bool {
	if target, err := p.Readlink(); err == nil {
		return g.tracksContent(p.path, []byte(target), gitrepo.ModeLink)
	}
	data, err := p.Read(gitrepo.MaxObject)
	return err == nil && g.tracksContent(p.path, data, gitrepo.ModeFile, gitrepo.ModeProgram)
}

// finishUnlinks deals with the unlinks that a thread, or with 0 any, did not
// follow with a new file. They stand if a local branch lacked the path.
func (g *Guard) finishUnlinks(tid int, except string) {
	for name, pending := range g.git.unlinked {
		if name == except || (tid != 0 && pending.tid != tid) {
			continue
		}
		delete(g.git.unlinked, name)
		_ = g.at(name, func(p *place) error {
			if !g.tracksMode(name, 0) || !g.isAsTracked(p) {
				g.refuse(&protect.Violation{Path: name, Verdict: pending.verdict})
			} else if g.perform(p, undo.Remove, p.Remove) == nil {
				g.removed(p)
				g.noticeCheckout(name)
			}
			return nil
		})
	}
}
