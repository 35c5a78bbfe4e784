package protect

import (
	"cmp"
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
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
	switch w.Act {
	case Modify, Chmod, LockOut, SetTimes:
		return r.decideInPlace(&w)
	case Create:
		return r.decideCreate(&w)
	case Install:
		return r.decideInstall(&w)
	case Remove, MoveAway:
		return r.decideRemove(&w)
	case MoveFolder:
		return r.decideMoveFolder(&w)
	case Carry:
		return r.decideCarry(&w)
	case Found:
		return r.decideFound(&w)
	}
	return refuse(w.Path, Verdict{Fixed, "it is protected"})
}

// ClassOf returns the class that Decide would start from for a file of the kind w.Kind. It allows nothing: a mechanism
// asks it to learn whether it must get hold of a file's whole content, and so ask for Install in place of Create.
func (r *Rules) ClassOf(w Write) Verdict { return r.examine(&w, w.Kind) }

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
		if !w.willQuarantine(crossed) {
			r.Inspect(crossed, unix.S_IFLNK)
		}
	}
	return r.classifyFor(w, w.Path, kind)
}

// classifyFor is Classify, but a path that will go to quarantine anyway is free.
func (r *Rules) classifyFor(w *Write, name string, kind uint32) Verdict {
	verdict := r.withGitState(r.Classify(name, kind), name, kind)
	if verdict.Class.mayBeQuarantined() && w.willQuarantine(name) {
		return Verdict{}
	}
	return verdict
}

func (w *Write) exists() bool { return w.Was.Mode != 0 }

func (w *Write) willQuarantine(name string) bool {
	return w.Witness != nil && w.Witness.WillQuarantine(name)
}

func (w *Write) isCheckout(verdict Verdict) bool {
	return verdict.Class.MayBeTracked() && w.Witness != nil && w.Witness.IsCheckout(*w)
}

func (w *Write) mayQuarantine(verdict Verdict) bool {
	return verdict.Class.mayBeQuarantined() && !w.exists() && w.Witness != nil && w.Witness.MayQuarantine(w.Path)
}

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
	switch {
	case w.Act == Chmod && verdict.Class == Config && (w.Mode^w.Was.Mode)&0o7777&^ownerExecute == 0:
		return allow(w.Path, verdict) // git init flips this bit, to see whether the file system keeps modes
	case w.Act == SetTimes && verdict.Class == Index:
		return allow(w.Path, verdict) // git marks a shared index as in use
	case locksOut && w.Was.Kind() == unix.S_IFDIR && w.Path != "" && r.MustStayOpen(w.Path):
		return refuse(w.Path, Verdict{Fixed, lockOutReason})
	case verdict.Class != Free:
		return refuse(w.Path, verdict)
	}
	// The change would show under each of the file's other names.
	other := r.aliasOf(w.Was.Device, w.Was.Inode)
	if other != "" && hostfs.Lstat(other).Inode == w.Was.Inode {
		return allowIfFree(other, r.classifyFor(w, other, unix.S_IFREG))
	}
	return allow(w.Path, verdict)
}

func (r *Rules) decideCreate(w *Write) Decision {
	verdict := r.examine(w, w.Kind)
	if w.Kind == unix.S_IFLNK && w.Target != "" {
		if r.isLinkCheckout(w, verdict) {
			return Decision{Outcome: CheckOut, Path: w.Path, Verdict: verdict}
		}
		if isLinkProbe(path.Base(w.Path), w.Target, verdict) {
			verdict = r.classifyFor(w, w.Path, unix.S_IFREG)
		}
	}
	isFolder := w.Kind == unix.S_IFDIR
	switch {
	case verdict.Class == Free:
		return r.decideFreeName(w)
	case verdict.Class == Denied || w.exists():
		return refuse(w.Path, verdict)
	case isFolder && (r.leadsToUnprotected(w.Path) || w.isCheckout(verdict)):
		return allow(w.Path, verdict) // each file in it is judged in its turn
	case w.mayQuarantine(verdict):
		return Decision{Outcome: Quarantine, Path: w.Path, Verdict: verdict}
	case isFolder && verdict.Class == Named && LeadsToAgentWork(r.Root(w.Path), w.Path):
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
		if replaced := r.classifyFor(w, w.Path, was); replaced.Class != Free {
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

// isLinkCheckout allows the checkout of a link only if all that it leads to has been protected all along.
func (r *Rules) isLinkCheckout(w *Write, verdict Verdict) bool {
	if !w.isCheckout(verdict) {
		return false
	}
	target := w.Target
	if !path.IsAbs(target) {
		target = parent(w.Path) + "/" + target
	}
	place := hostfs.Resolve(target)
	for _, step := range append(place.Links, hostfs.Link{Path: place.Path}) {
		if r.Root(step.Path) != "" && r.classifyFor(w, step.Path, unix.S_IFREG).Class == Free {
			return false
		}
	}
	return true
}

func (r *Rules) decideInstall(w *Write) Decision {
	verdict := r.examine(w, w.Kind)
	was := w.Was.Kind()
	switch {
	case verdict.Class == Free:
		return r.decideFreeName(w)
	case w.Witness == nil, w.exists() && was != unix.S_IFREG && was != unix.S_IFLNK:
		return refuse(w.Path, verdict)
	case w.Kind == unix.S_IFREG && w.isCheckout(verdict), w.Kind == unix.S_IFLNK && r.isLinkCheckout(w, verdict):
		return Decision{Outcome: CheckOut, Path: w.Path, Verdict: verdict}
	}
	decision := refuse(w.Path, verdict)
	if verdict.Class.GoesByContent() && was != unix.S_IFLNK {
		decision = r.decideContent(w, verdict)
	}
	if decision.Outcome == Refuse && w.mayQuarantine(verdict) {
		return Decision{Outcome: Quarantine, Path: w.Path, Verdict: verdict}
	}
	return decision
}

// decideContent judges a new version of one of git's own files.
func (r *Rules) decideContent(w *Write, verdict Verdict) Decision {
	data, err := w.Content(verdict.Class.MaxSize())
	var old []byte
	if err == nil && w.exists() && verdict.Class != Index {
		old, err = w.Entry.Read(gitrepo.MaxObject)
	}
	if err != nil {
		return Decision{Outcome: Refuse, Path: w.Path, Verdict: verdict, Failure: diskFailure(err)}
	}
	before, isOwn := old, r.MayRemove(w.Path, verdict.Class)
	switch {
	case verdict.Class == Pointer && w.exists() && !isOwn:
		return refuse(w.Path, verdict)
	case verdict.Class == Modules && isOwn:
		before = nil // it could be removed and made anew
	}
	fault := cmp.Or(r.checkContent(w.Path, verdict.Class, before, data), r.checkHashSize(w.Path, verdict.Class, data))
	if fault != nil {
		return allowUnless(fault, w.Path, verdict)
	}
	decision := r.decideNewGitDir(w, verdict)
	decision.Old = old
	return decision
}

// diskFailure returns err if it may pass, so that the write is worth trying again, and else nil.
func diskFailure(err error) error {
	if IsTransient(err) {
		return err
	}
	return nil
}

// IsTransient reports whether an error comes from the machine's state, and not from the file that was asked for.
func IsTransient(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case unix.ENOSPC, unix.EDQUOT, unix.EIO, unix.ENOMEM, unix.EMFILE, unix.ENFILE:
		return true
	default:
		return false
	}
}

func (r *Rules) decideRemove(w *Write) Decision {
	kind := w.Was.Kind()
	verdict := r.examine(w, kindAtRest(kind))
	switch {
	case w.Path == "":
		return allow(w.Path, verdict)
	case verdict.Class == Free && w.Witness == nil && isDotGit(path.Base(w.Path)) && !r.isUnprotected(w.Path):
		return refuse(w.Path, Verdict{Fixed, newGitDirReason})
	case verdict.Class == Free:
		return allowIfFree(w.Path, r.whyKept(w.Path))
	case verdict.Class == Denied || w.Witness == nil:
		return refuse(w.Path, verdict)
	case w.Witness.HasCreated(w.Path), kind == unix.S_IFREG && r.MayRemove(w.Path, verdict.Class):
		indexes := r.outlivedIndexes(w.Path, verdict.Class)
		return Decision{Outcome: Allow, Path: w.Path, Verdict: verdict, RemoveFirst: indexes}
	case w.Act == MoveAway || !w.isCheckout(verdict):
		return refuse(w.Path, verdict)
	case kind == unix.S_IFDIR:
		return allow(w.Path, verdict) // it goes only if it is empty
	}
	return Decision{Outcome: CheckOut, Path: w.Path, Verdict: verdict}
}

// decideMoveFolder lets only a git directory move that a sandbox made, and vets it for its new place.
func (r *Rules) decideMoveFolder(w *Write) Decision {
	wasGitDir := IsGitDir(w.From)
	if !wasGitDir && !IsGitDir(w.Path) {
		return allow(w.Path, Verdict{})
	}
	if wasGitDir && (w.Witness == nil || !r.IsMade(w.From)) && !r.isUnprotected(w.From) {
		return refuse(w.From, Verdict{Fixed, gitDirReason})
	}
	if w.Witness == nil {
		return allow(w.Path, Verdict{}) // the new names are each judged as a Create, which starts no repository
	}
	judged, err := r.CheckGitDir(w.Entry, w.Path)
	if err != nil {
		return refuseFor(err, w.Path)
	}
	decision := Decision{Outcome: Allow, Path: w.Path, IsGitDir: true}
	if !wasGitDir {
		decision.Rewrite = judged
	}
	return decision
}

func (r *Rules) decideCarry(w *Write) Decision {
	var folder Decision
	if w.Kind == unix.S_IFDIR {
		folder = r.decideMoveFolder(w)
		if folder.Outcome == Refuse {
			return folder
		}
	}
	decision := r.decideCarriedName(w)
	decision.IsGitDir, decision.Rewrite = folder.IsGitDir, folder.Rewrite
	return decision
}

func (r *Rules) decideCarriedName(w *Write) Decision {
	before := r.Classify(w.From, kindAtRest(w.Kind))
	after := r.classifyFor(w, w.Path, w.Kind)
	isGitFile := before.Class.isInGitDir() || after.Class.isInGitDir()
	switch {
	case before.Class == Denied:
		return refuse(w.From, before)
	case after.Class == Denied:
		return refuse(w.Path, after)
	case w.Witness == nil:
		return refuse(w.From, Verdict{Fixed, "it is protected"}) // such a caller asks for MoveAway and Create
	case isGitFile && (IsGitDir(parent(w.From)) || IsGitDir(parent(w.Path))):
		return allow(w.Path, after) // it was judged with its folder
	case before.Class.mayBeQuarantined() && w.willQuarantine(w.From):
		if after.Class.mayBeQuarantined() {
			return Decision{Outcome: Quarantine, Path: w.Path, Verdict: after}
		}
	case before.Class != Free && !r.mayCarry(w, before):
		return refuse(w.From, before)
	case before.Class == after.Class && after.Class.GoesByContent():
		data, err := w.Entry.Read(after.Class.MaxSize())
		if err == nil {
			err = r.checkContent(w.Path, after.Class, data, data)
		}
		return allowUnless(err, w.Path, after)
	}
	return allowIfFree(w.Path, after)
}

func (r *Rules) mayCarry(w *Write, before Verdict) bool {
	r.Approach(w.From)
	return w.Witness.HasCreated(w.From) || r.MayRemove(w.From, before.Class)
}

// decideFound cannot know who made a repository. But all of the user's were mounted read-only, so a
// git file that is new belongs to a sandbox's, and a replaced one to the user's.
func (r *Rules) decideFound(w *Write) Decision {
	verdict := r.classifyFound(w.Path, w.Kind)
	if !verdict.Class.GoesByContent() {
		return allowIfFree(w.Path, verdict)
	}
	var old []byte
	owner := sandboxOwned
	if w.Replaced != nil {
		owner = userOwned
		old = w.Replaced.Config
	}
	data, err := w.Entry.Read(verdict.Class.MaxSize())
	if err == nil {
		err = r.checkContentOf(w.Path, verdict.Class, old, data, owner)
	}
	return allowUnless(err, w.Path, verdict)
}

// classifyFound is Classify for a walk, which must enter a protected folder with an unprotected path in it.
func (r *Rules) classifyFound(name string, kind uint32) Verdict {
	verdict := r.Classify(name, kind)
	if kind == unix.S_IFDIR && verdict.Class != Denied && r.leadsToUnprotected(name) {
		return Verdict{}
	}
	return verdict
}
