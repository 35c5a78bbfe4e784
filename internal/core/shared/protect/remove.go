package protect

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/harmless"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// This file judges deletions and moves. Nothing runs a file that is gone, so most protected files may go.

// linkedReason ends the reason of a path that a protected link leads to.
const linkedReason = " links to it"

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
	case verdict.Class.MayBeHeld() && w.isByGit():
		return r.keepUncommitted(w, held.File{}, r.decideRemoveVersion(w, verdict))
	case verdict.Class.MayBeHeld():
		return r.decideRemoveVersion(w, verdict)
	case w.Witness == nil:
		return refuse(w.Path, verdict)
	case verdict.Class != Denied && (r.isSandboxes(w, w.Path) || r.isOwnGitFile(w, verdict)):
		indexes := r.outlivedIndexes(w.Path, verdict.Class)
		return Decision{Outcome: Allow, Path: w.Path, Verdict: verdict, RemoveFirst: indexes}
	case w.Act == Remove && kind != unix.S_IFDIR && r.isGitsCheckout(w, verdict):
		return r.hold(w, verdict, held.File{}, nil)
	}
	return refuse(w.Path, verdict)
}

func (r *Rules) isOwnGitFile(w *Write, verdict Verdict) bool {
	return w.Was.Kind() == unix.S_IFREG && r.MayRemove(w.Path, verdict.Class)
}

// isSandboxes reports whether this run made a path, or any run made the work tree that it lies in.
func (r *Rules) isSandboxes(w *Write, name string) bool {
	if w.Witness != nil && w.Witness.HasCreated(name) {
		return true
	}
	tree := r.TreeOf(name)
	return tree != nil && r.isDisposable(tree) && !isDotGit(path.Base(name)) && gitDirAround(tree.Top, name) == ""
}

func (r *Rules) decideRemoveVersion(w *Write, verdict Verdict) Decision {
	if w.Was.Kind() == unix.S_IFDIR {
		return allow(w.Path, verdict) // it goes only if it is empty, and a rename asks about all that it holds
	}
	old, _ := held.ReadFile(w.Entry)
	decision := allow(w.Path, verdict)
	if r.restricts(w.Path, verdict, w.Was.Kind()) && !r.isSandboxes(w, w.Path) {
		switch {
		case w.Act == MoveAway:
			return refuse(w.Path, Verdict{verdict.Class, restrictsReason})
		case !w.isByGit() || !r.mayBeCheckedOutWithout(w.Path, old):
			return r.hold(w, Verdict{verdict.Class, restrictsReason}, held.File{}, nil)
		}
		decision.IsProvisional = true
	}
	decision.IsRoutine = r.isSandboxes(w, w.Path) || (w.isByGit() && r.gitHas(w.Path, old)) ||
		(r.isCredentialFile(w.Path) && r.memory.IsWritten(w.Path, old.Data))
	r.ledger.NoteStood(w.Path, old)
	return decision
}

func (r *Rules) gitHas(name string, file held.File) bool {
	repo, _ := r.repoOf(name)
	return repo != nil && repo.Stores(file)
}

const restrictsReason = "it restricts a tool, so it must not be deleted or moved"

// restricts reports whether the deletion of a protected file could loosen a tool.
func (r *Rules) restricts(name string, verdict Verdict, kind uint32) bool {
	switch {
	case verdict.Class == Modules:
		// It could be made anew, with other addresses. But so could the whole of a nested repository.
		return !r.MayRemove(name, Modules) && !r.isNested(parent(name))
	case verdict.Class == Listed && strings.HasSuffix(verdict.Reason, linkedReason):
		return true // the link may have any protected name
	case verdict.Class == Named && kind == unix.S_IFLNK && hostfs.Resolve(name).Mode.IsDir():
		return true // the folder may hold any
	}
	if !paths.Restricts(name[len(r.Root(name))+1:]) {
		return false
	}
	file, err := held.ReadPath(name)
	return err != nil || file.IsLink() || !harmless.OnlyAllows(name, file.Data)
}

// mayBeCheckedOutWithout reports whether the deletion of a file could be a step of a checkout of the host's commits.
func (r *Rules) mayBeCheckedOutWithout(name string, old held.File) bool {
	repo, tree := r.repoOf(name)
	return repo != nil && r.isCommitted(name, old) && repo.EverLacked(name[len(tree.Top)+1:])
}

// CheckRemoved follows Finish, for each Remove that was provisional and whose path is still absent. It allows the
// removal if a checkout of the host's commits explains it. Otherwise the caller must put the file back, and hold the
// removal.
func (r *Rules) CheckRemoved(name string) Decision {
	r.Approach(name)
	verdict := Verdict{r.Classify(name, unix.S_IFREG).Class, restrictsReason}
	repo, tree := r.repoOf(name)
	if repo != nil && repo.HeadLacks(tree.gitDir, name[len(tree.Top)+1:]) {
		return allow(name, verdict)
	}
	decision := r.hold(&Write{Path: name}, verdict, held.File{}, nil)
	if tree != nil {
		decision.Held.Checkout = held.Checkout{Top: tree.Top, GitDir: tree.gitDir}
	}
	return decision
}

// HoldMove holds the deletion of a protected file whose new name is held.
func (r *Rules) HoldMove(from, to string) Decision {
	verdict := Verdict{r.Classify(from, unix.S_IFREG).Class, "it was moved to " + r.spell(to) + ", which is held"}
	return r.hold(&Write{Path: from}, verdict, held.File{}, nil)
}

// DescribeRemoved returns the line that tells the user of protected files that a command has deleted or moved.
func (r *Rules) DescribeRemoved(names []string) string {
	return "the command deleted or moved the protected " + r.SpellSome(names)
}

// Removed notes that a folder has been deleted.
func (r *Rules) Removed(dir string) {
	r.Forget(dir)
	r.forgetRepo(dir)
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
	after := r.classifyFor(w.Path, w.Kind)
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
	case before.Class != Free && !r.mayCarry(w, before):
		if before.Class.MayBeHeld() {
			before.Reason = restrictsReason
		}
		return refuse(w.From, before)
	case after.Class.MayBeHeld():
		return r.decideCarriedVersion(w, before, after)
	case before.Class == after.Class && after.Class.GoesByContent():
		data, err := w.Entry.Read(after.Class.MaxSize())
		if err == nil {
			err = r.checkContent(w.Path, after.Class, data, data)
		}
		return allowUnless(err, w.Path, after)
	}
	return allowIfFree(w.Path, after)
}

// mayCarry reports whether a protected path may leave its place with the folder around it.
func (r *Rules) mayCarry(w *Write, before Verdict) bool {
	r.Approach(w.From)
	if r.isSandboxes(w, w.From) {
		return true
	}
	if !before.Class.MayBeHeld() {
		return r.MayRemove(w.From, before.Class)
	}
	if w.Kind != unix.S_IFDIR {
		old, _ := held.ReadFile(w.Entry)
		r.ledger.NoteStood(w.From, old)
	}
	return w.Kind == unix.S_IFDIR || !r.restricts(w.From, before, w.Kind)
}

// decideCarriedVersion lets a protected file move with the project that it belongs to, as the same tool reads it in the
// same way. A file that only the move makes protected, or gives to another tool, must be judged as a new one.
func (r *Rules) decideCarriedVersion(w *Write, before, after Verdict) Decision {
	isWithItsProject := before.Class == Named && after.Class == Named && w.Kind == unix.S_IFREG && r.movingTo != "" &&
		!r.isProtectedFolder(r.movingFrom) && !r.isProtectedFolder(r.movingTo) &&
		classifyNames(r.movingFrom, w.From, w.Kind).Class == Named
	switch {
	case w.Kind == unix.S_IFDIR || isWithItsProject:
		return allow(w.Path, after)
	case w.Kind == unix.S_IFREG || w.Kind == unix.S_IFLNK:
		return Decision{Outcome: Allow, Path: w.Path, Verdict: after, NeedsInstall: true}
	}
	return refuse(w.Path, after)
}
