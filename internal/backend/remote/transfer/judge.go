package transfer

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// Each step is judged as the guard judges a call: against the disk as the steps before have left it.

// longestPath leaves room to look for git's files beneath.
const longestPath = unix.PathMax - 128

func violation(name string, verdict protect.Verdict) error {
	if verdict.Class == protect.Free {
		return nil
	}
	return &protect.Violation{Path: name, Verdict: verdict}
}

// checkReach refuses a path that the rules, which go by names, could not look around.
func checkReach(name string) error {
	if len(name) >= longestPath {
		return unix.ENAMETOOLONG
	} else if err := unix.Access(parent(name)+"/.", unix.X_OK); errors.Is(err, unix.EACCES) {
		return err
	}
	return nil
}

// judge returns the class of a step that may be taken, and what the path holds if that class goes by content.
func (a *applier) judge(s step, entry hostfs.Entry) (class protect.Class, old []byte, err error) {
	if s.isPrivate {
		return protect.Free, nil, nil
	}
	a.rules.Approach(s.path)
	if !s.to.exists() {
		return a.judgeRemoval(s)
	}
	verdict := a.rules.Classify(s.path, kindOf(s.to.mode))
	switch {
	case s.to.isDir():
		return protect.Free, nil, a.judgeFolder(s, entry, verdict)
	case verdict.Class == protect.Free:
		return protect.Free, nil, a.checkShape(s, entry)
	case mayBeTracked(verdict) && s.isTracked && (kindOf(s.to.mode) == unix.S_IFREG || a.leadsToProtected(s)):
		return protect.Named, nil, nil
	case verdict.Class < protect.Modules || kindOf(s.was.mode) == unix.S_IFLNK || s.size > verdict.Class.MaxSize():
		return verdict.Class, nil, violation(s.path, verdict)
	}
	if s.was.exists() && verdict.Class != protect.Index {
		if old, err = entry.Read(gitrepo.MaxObject); err != nil {
			return verdict.Class, nil, err
		}
	}
	if err := a.checkContent(s, verdict, old); err != nil {
		return verdict.Class, nil, violation(s.path, protect.Verdict{Class: verdict.Class, Reason: err.Error()})
	}
	return verdict.Class, old, a.checkShape(s, entry)
}

func (a *applier) checkContent(s step, verdict protect.Verdict, old []byte) error {
	switch isOwn := a.rules.MayRemove(s.path, verdict.Class); {
	case verdict.Class == protect.Pointer && s.was.exists() && !isOwn:
		return errors.New(verdict.Reason)
	case verdict.Class == protect.Modules && isOwn:
		old = nil
	}
	data, err := io.ReadAll(s.content(a.spool))
	if err != nil {
		return err
	}
	return cmp.Or(a.rules.CheckContent(s.path, verdict.Class, old, data), a.rules.CheckHashSize(s.path, verdict.Class, data))
}

func (a *applier) judgeRemoval(s step) (protect.Class, []byte, error) {
	// A link that is there already is not subject to the rules on where one may be made.
	kind := uint32(unix.S_IFREG)
	if s.was.isDir() {
		kind = unix.S_IFDIR
	}
	switch verdict := a.rules.Classify(s.path, kind); {
	case verdict.Class == protect.Free:
		return protect.Free, nil, violation(s.path, a.rules.Keeps(s.path))
	case mayBeTracked(verdict) && s.was.isDir(): // it goes only if it is empty
		return protect.Free, nil, nil
	case mayBeTracked(verdict) && s.isTracked:
		return protect.Named, nil, nil
	case kindOf(s.was.mode) == unix.S_IFREG && a.rules.MayRemove(s.path, verdict.Class) && len(a.rules.Outlived(s.path, verdict.Class)) == 0:
		return protect.Free, nil, nil
	default:
		return verdict.Class, nil, violation(s.path, verdict)
	}
}

func (a *applier) judgeFolder(s step, entry hostfs.Entry, verdict protect.Verdict) error {
	switch {
	case s.to.mode&0o500 != 0o500 && a.rules.MustStayOpen(s.path):
		return violation(s.path, protect.Verdict{Class: protect.Fixed, Reason: "the next run must be able to see what it protects there"})
	case verdict.Class == protect.Free:
		return a.checkShape(s, entry)
	case verdict.Class == protect.Denied || s.was.exists():
	case a.rules.LeadsToLifted(s.path), mayBeTracked(verdict) && s.isTracked,
		verdict.Class == protect.Named && protect.LeadsToAgentWork(a.rules.Root(s.path), s.path):
		return nil
	}
	return violation(s.path, verdict)
}

// leadsToProtected allows the checkout of a link only if what it leads to has been protected all along.
func (a *applier) leadsToProtected(s step) bool {
	data, err := io.ReadAll(s.content(a.spool))
	target := string(data)
	if !path.IsAbs(target) {
		target = parent(s.path) + "/" + target
	}
	leads := hostfs.Resolve(target)
	for _, way := range append(leads.Links, hostfs.Link{Path: leads.Path}) {
		if a.rules.Root(way.Path) != "" && a.rules.Classify(way.Path, unix.S_IFREG).Class == protect.Free {
			return false
		}
	}
	return err == nil
}

// checkShape vets a folder that a new name would turn into a git directory.
func (a *applier) checkShape(s step, entry hostfs.Entry) error {
	if s.was.exists() || !protect.Completes(s.path) {
		return nil
	}
	judged, err := a.rules.CheckGitDir(entry.Sibling("."), parent(s.path))
	// Another sandbox may hold one of these open, so each gets a new inode.
	for name, data := range judged {
		info, _ := entry.Sibling(name).Stat()
		if r := (record{mode: info.Mode&(unix.S_IFMT|0o755) | 0o400, modified: info.Modified, size: int64(len(data))}); err == nil {
			err = a.install(entry.Sibling(name), info, r, bytes.NewReader(data))
		}
	}
	return err
}

// note tells the rules of a step that has been taken.
func (a *applier) note(s step, class protect.Class, old []byte, completes bool) {
	switch {
	case s.isPrivate:
		return
	case !s.to.exists():
		a.rules.Forget(s.path)
	case s.to.isDir() && !s.was.exists():
		a.rules.MadeFolder(s.path)
	case s.to.isDir() && s.was.mode&0o500 != 0o500:
		a.rules.Refresh()
	case class == protect.Named:
		a.rules.Inspect(s.path, kindOf(s.to.mode))
	}
	if completes {
		a.rules.Made(parent(s.path))
	}
	if class == protect.Config || class == protect.Pointer {
		data, _ := io.ReadAll(s.content(a.spool))
		a.rules.Installed(s.path, class, old, data)
	}
}
