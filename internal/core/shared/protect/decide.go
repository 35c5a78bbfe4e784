package protect

import (
	"cmp"
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	lockOutReason   = "the next run must be able to see what it protects there"
	gitDirReason    = "git runs its hooks, and the commands that its config names"
	newGitDirReason = "git would take the folder for a repository, and run its hooks"
)

// Decide judges a write against the disk as it is now. It changes no file of the workspace. For an ordinary
// file in a folder that it has seen before, it makes no system call and allocates nothing.
//
// Whether the path is writable at all is the mount plan's business, and the caller's to ask first.
func (r *Rules) Decide(w Write) Decision {
	decision := r.decideAct(&w)
	if r.isCopy {
		return inCopy(decision)
	}
	if decision.Outcome == Refuse {
		return decision
	}
	r.watchObjects(&w)
	if err := cmp.Or(r.watchRefs(w.Path), r.watchRefs(w.From), r.doubtTracking(&w)); err != nil {
		const reason = "Cordon cannot note which commits are the sandbox's; make room in its state directory"
		return Decision{Outcome: Refuse, Path: w.Path, Verdict: Verdict{Denied, reason}}
	}
	return decision
}

func (r *Rules) decideAct(w *Write) Decision {
	switch {
	case w.Act == Carry && w.Kind == unix.S_IFREG && r.IsDisguised(w.From):
		return r.decideCarriedDisguise(w)
	case w.Was.Kind() == unix.S_IFREG && r.IsDisguised(w.Path):
		return r.decideDisguised(w)
	}
	return r.decideOpenly(w)
}

// decideOpenly judges an act on a file that the command sees as it is.
func (r *Rules) decideOpenly(w *Write) Decision {
	switch w.Act {
	case Modify, Link, Chmod, LockOut, SetTimes:
		return r.decideInPlace(w)
	case Create:
		return r.decideCreate(w)
	case Install:
		return r.decideInstall(w)
	case Remove, MoveAway:
		return r.decideRemove(w)
	case MoveFolder:
		return r.decideMoveFolder(w)
	case Carry:
		return r.decideCarry(w)
	}
	return refuse(w.Path, Verdict{Fixed, "it is protected"})
}

// ClassOf returns the class that Decide would start from for a file of the kind w.Kind. It allows nothing.
func (r *Rules) ClassOf(w Write) Verdict { return r.examine(&w, w.Kind) }

// NeedsContent reports whether a new file of the kind w.Kind can pass only by its content. A mechanism must then get
// hold of the whole content, and ask for Install in place of Create. It allows nothing.
func (r *Rules) NeedsContent(w Write) bool {
	verdict := r.examine(&w, w.Kind)
	isFile := w.Kind == unix.S_IFREG || w.Kind == unix.S_IFLNK
	if w.Kind == unix.S_IFREG && r.disguises.isGuard && (r.isCredentialFile(w.Path) || r.IsDisguised(w.Path)) {
		return verdict.Class != Denied || r.isGitsCheckout(&w, verdict)
	}
	return isFile && (verdict.Class.MayBeHeld() || verdict.Class.GoesByContent() || r.isGitsCheckout(&w, verdict))
}

func allow(name string, verdict Verdict) Decision {
	return Decision{Outcome: Allow, Path: name, Verdict: verdict}
}

func refuse(name string, verdict Verdict) Decision {
	return Decision{Outcome: Refuse, Path: name, Verdict: verdict}
}

func allowIfFree(name string, verdict Verdict) Decision {
	if verdict.Class == Free {
		return allow(name, verdict)
	}
	return refuse(name, verdict)
}

// allowUnless refuses a path if its content has a fault, and gives the fault as the reason.
func allowUnless(fault error, name string, verdict Verdict) Decision {
	if fault != nil {
		return refuse(name, Verdict{verdict.Class, fault.Error()})
	}
	return allow(name, verdict)
}

// examine classifies the written path, after protecting all that the links on the way to it lead to.
func (r *Rules) examine(w *Write, kind uint32) Verdict {
	if w.Path == "" {
		return Verdict{}
	}
	r.Approach(w.Path)
	for _, crossed := range w.Links {
		r.Inspect(crossed, unix.S_IFLNK)
	}
	return r.classifyFor(w.Path, kind)
}

// classifyFor is Classify, and also knows the parts of git's state that only a write can endanger.
func (r *Rules) classifyFor(name string, kind uint32) Verdict {
	return r.withGitState(r.Classify(name, kind), name, kind)
}

func (w *Write) exists() bool { return w.Was.Mode != 0 }

func (w *Write) isByGit() bool { return w.Witness != nil && w.Witness.IsGit() }

// kindAtRest is the kind by which an existing file is classified. The rules on where a link may be made do not
// apply to a link that is already there.
func kindAtRest(kind uint32) uint32 {
	if kind == unix.S_IFDIR {
		return kind
	}
	return unix.S_IFREG
}

func (r *Rules) decideInPlace(w *Write) Decision {
	const ownerExecute, ownerReadAndSearch = 0o100, 0o500
	verdict := r.examine(w, kindAtRest(w.Was.Kind()))
	locksOut := w.Act == LockOut || (w.Act == Chmod && w.Mode&ownerReadAndSearch != ownerReadAndSearch)
	isHarmless := w.Act == SetTimes || (w.Act == Chmod && isHarmlessChmod(w))
	switch {
	case w.Act == Chmod && verdict.Class == Config && (w.Mode^w.Was.Mode)&0o7777&^ownerExecute == 0:
		return allow(w.Path, verdict) // git init flips this bit, to see whether the file system keeps modes
	case locksOut && w.Was.Kind() == unix.S_IFDIR && w.Path != "" && r.MustStayOpen(w.Path):
		return refuse(w.Path, Verdict{Fixed, lockOutReason})
	case isHarmless && (verdict.Class.MayBeHeld() || verdict.Class.GoesByContent()):
		return allow(w.Path, verdict)
	case verdict.Class != Free:
		return refuse(w.Path, verdict)
	}
	// The change would show under each of the file's other names.
	other := r.aliasOf(w.Was.Device, w.Was.Inode)
	if other != "" && hostfs.Lstat(other).Inode == w.Was.Inode {
		return allowIfFree(other, r.classifyFor(other, unix.S_IFREG))
	}
	return allow(w.Path, verdict)
}

// isHarmlessChmod is true if the file stays readable, and neither becomes a program nor opens to other users' writes.
func isHarmlessChmod(w *Write) bool {
	const anyExecute, othersWrite, ownerRead, ownerSearch = 0o111, 0o002, 0o400, 0o100
	if w.Mode&^w.Was.Mode&othersWrite != 0 || w.Mode&ownerRead == 0 {
		return false
	}
	if w.Was.Kind() == unix.S_IFDIR {
		return w.Mode&ownerSearch != 0
	}
	return w.Mode&anyExecute == 0 || w.Was.Mode&anyExecute != 0
}

func (r *Rules) decideCreate(w *Write) Decision {
	verdict := r.examine(w, w.Kind)
	if w.Kind == unix.S_IFLNK && isLinkProbe(path.Base(w.Path), w.Target, verdict) {
		verdict = r.classifyFor(w.Path, unix.S_IFREG)
	}
	isFolder := w.Kind == unix.S_IFDIR
	switch {
	case verdict.Class == Free:
		return r.decideFreeName(w)
	case isFolder && verdict.Class.MayBeHeld() && (!w.exists() || w.Was.Kind() == unix.S_IFDIR):
		return allow(w.Path, verdict) // each file in it is judged in its turn
	case isFolder && verdict.Class != Denied && !w.exists() && r.leadsToUnprotected(w.Path):
		return allow(w.Path, verdict)
	}
	return refuse(w.Path, verdict)
}

// decideFreeName judges a new file at a name that is not protected for a file of its kind.
func (r *Rules) decideFreeName(w *Write) Decision {
	if w.Path == "" {
		return allow(w.Path, Verdict{})
	}
	if was := kindAtRest(w.Was.Kind()); w.exists() && was != w.Kind {
		// The file that it replaces may be protected all the same: .env is free only as a folder.
		if replaced := r.classifyFor(w.Path, was); replaced.Class != Free {
			return refuse(w.Path, replaced)
		}
	}
	return r.decideNewGitDir(w, Verdict{})
}

// decideNewGitDir allows a name, unless it turns its folder into a git directory with something harmful in it.
func (r *Rules) decideNewGitDir(w *Write, verdict Verdict) Decision {
	completes := !w.exists() && Completes(w.Path)
	if w.Witness == nil {
		if (completes || isDotGit(path.Base(w.Path))) && !r.isUnprotected(w.Path) {
			return refuse(w.Path, Verdict{Fixed, newGitDirReason})
		}
		return allow(w.Path, verdict)
	}
	if !completes {
		return allow(w.Path, verdict)
	}
	judged, err := r.CheckGitDir(w.Entry.Sibling("."), parent(w.Path))
	if err != nil {
		return refuseFor(err, w.Path)
	}
	return Decision{Outcome: Allow, Path: w.Path, Verdict: verdict, Rewrite: judged}
}

// refuseFor turns an error of CheckGitDir into a Decision.
func refuseFor(err error, name string) Decision {
	if violation, isViolation := errors.AsType[*Violation](err); isViolation {
		return refuse(violation.Path, violation.Verdict)
	}
	return Decision{Outcome: Refuse, Path: name, Verdict: Verdict{Fixed, err.Error()}, Failure: err}
}
