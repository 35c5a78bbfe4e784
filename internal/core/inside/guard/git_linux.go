package guard

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// gitFiles lets git change protected files whose finished content passes: its own config and index, and what it
// checks out. The command never gets a writable descriptor on such a file. The guard installs a copy that it judged.
//
// Git replaces its own files by renaming a lock file, which publishCopy serves. It checks a file out by unlink,
// create, write, fstat and close. For a protected file the unlink is deferred, the create gets a staging file, and
// the fstat or the close publishes that.
type gitFiles struct {
	call     *notify.Call
	areas    *areas
	reporter *reporter
	changes  *changeLog
	branches *branches
	writer   *writer
	judge    *judge

	staged []*stagedFile
	// deferred has the files that git believes it has removed, each with the thread that asked.
	deferred map[string]int
}

// finish ends what git left half done.
func (g *gitFiles) finish() {
	g.finishUnlinks(anyThread, "")
	g.reportUnpublished()
}

// publishCopy publishes the content of one file at another place.
func (g *gitFiles) publishCopy(from, to *Place, verdict protect.Verdict) error {
	data, err := from.Read(verdict.Class.MaxSize())
	if err != nil {
		return &protect.Violation{Path: to.Path, Verdict: verdict}
	}
	return g.publish(to, verdict, content{data: data, mode: from.Info.Mode & 0o777, modified: from.Info.Modified})
}

// publish installs a file at a protected path, if its content passes. verdict is the path's class.
func (g *gitFiles) publish(p *Place, verdict protect.Verdict, c content) error {
	var old []byte
	if p.Info.Kind() == unix.S_IFREG && verdict.Class != protect.Index {
		var err error
		old, err = p.Read(gitrepo.MaxObject)
		if err != nil {
			return &protect.Violation{Path: p.Path, Verdict: verdict}
		}
		if bytes.Equal(old, c.data) && (p.Info.Mode^c.mode)&0o100 == 0 {
			return nil // nothing would change
		}
	}
	c.mode = c.mode&^0o002 | 0o400
	data := c.data // its size was bounded when it was read
	d := g.judge.decide(p, protect.Write{
		Act: protect.Install, Kind: unix.S_IFREG, Mode: c.mode,
		Content: func(int64) ([]byte, error) { return data, nil },
	})
	if d.Outcome == protect.Refuse && d.Class.MayBeTracked() && !d.Class.GoesByContent() {
		d.Reason += ", and no local branch held this content when the run began"
	}
	if err := g.judge.prepare(p.Path, &d); err != nil {
		return err
	}
	if d.Outcome == protect.CheckOut {
		return g.checkOutFile(p, old, c)
	}
	completesGitDir := protect.Completes(p.Path)
	if err := g.writer.install(p, c); err != nil {
		return err
	}
	if completesGitDir {
		g.changes.noteNewGitDir(p)
	}
	g.areas.rules.Installed(p.Path, d.Class, old, c.data)
	return nil
}

func (g *gitFiles) checkOutFile(p *Place, old []byte, c content) error {
	if !g.changes.has(p.Path) && p.Info.Kind() == unix.S_IFREG {
		g.branches.noteOriginal(p.Path, old, p.Info.Mode)
	}
	err := g.writer.install(p, c)
	if err == nil {
		g.noticeCheckout(p.Path)
	}
	return err
}

func (g *gitFiles) checkOutLink(p *Place, target string) error {
	delete(g.deferred, p.Path)
	err := g.writer.replace(p, func(temp hostfs.Entry) error { return unix.Symlinkat(target, temp.Dir, temp.Name) })
	if err == nil {
		g.noticeCheckout(p.Path)
		g.areas.rules.Inspect(p.Path, unix.S_IFLNK)
	}
	return err
}

func (g *gitFiles) noticeCheckout(name string) {
	g.reporter.notice("git changed the protected " + name + " to a version from a local branch")
}

// deferUnlink takes a refused unlink that may be the first step of a checkout, and reports whether it did.
func (g *gitFiles) deferUnlink(p *Place, class protect.Class) bool {
	if !class.MayBeTracked() || p.IsDir() || !isGit(&g.call.Caller) {
		return false
	}
	if !g.branches.hadMode(p.Path, gitrepo.ModeFile, gitrepo.ModeProgram, gitrepo.ModeLink) {
		return false
	}
	if g.deferred == nil {
		g.deferred = map[string]int{}
	}
	g.deferred[p.Path] = g.call.Caller.TID()
	return true
}

// isUnlinked reports whether the caller believes that it has removed a file which is still there.
func (g *gitFiles) isUnlinked(name string) bool {
	tid, isDeferred := g.deferred[name]
	return isDeferred && tid == g.call.Caller.TID()
}

const anyThread = 0

// finishUnlinks ends a thread's deferred unlinks, now that it has gone on to the path next without writing those
// files anew.
func (g *gitFiles) finishUnlinks(tid int, next string) {
	for name, askedBy := range g.deferred {
		if name == next || (tid != anyThread && askedBy != tid) {
			continue
		}
		delete(g.deferred, name)
		_ = g.writer.at(name, g.finishUnlink) // git has had its answer
	}
}

func (g *gitFiles) finishUnlink(p *Place) error {
	decision := g.judge.decideDeferredUnlink(p)
	err := g.judge.prepare(p.Path, &decision)
	if violation, isViolation := errors.AsType[*protect.Violation](err); isViolation {
		g.reporter.reportViolation(violation)
	}
	if err == nil {
		err = g.writer.remove(p)
	}
	if err == nil {
		g.noticeCheckout(p.Path)
	}
	return err
}
