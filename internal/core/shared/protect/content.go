package protect

import (
	"cmp"
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/harmless"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// This file judges a finished file at a protected path, by its content and by where that came from.

func (r *Rules) decideInstall(w *Write) Decision {
	verdict := r.examine(w, w.Kind)
	was := w.Was.Kind()
	switch {
	case verdict.Class == Free:
		return r.decideFreeName(w)
	case w.exists() && was != unix.S_IFREG && was != unix.S_IFLNK, w.Kind != unix.S_IFREG && w.Kind != unix.S_IFLNK:
		return refuse(w.Path, verdict)
	case verdict.Class.MayBeHeld() || r.isGitsCheckout(w, verdict):
		return r.decideVersion(w, verdict)
	case verdict.Class.GoesByContent() && was != unix.S_IFLNK && w.Witness != nil:
		return r.decideGitFile(w, verdict)
	}
	return refuse(w.Path, verdict)
}

// isGitsCheckout reports whether git is writing a path of its work tree that is refused to other programs. Git would go
// on after an error, and leave a tree that the next commit takes for an edit. So its write is held instead.
func (r *Rules) isGitsCheckout(w *Write, verdict Verdict) bool {
	if (verdict.Class != Denied && verdict.Class != Fixed) || verdict.Reason == repositoryReason || !w.isByGit() {
		return false
	}
	return r.TreeOf(w.Path) != nil && !isDotGit(path.Base(w.Path)) && gitDirAround(r.Root(w.Path), w.Path) == ""
}

// versions returns what is at the path, and what is to be.
func (w *Write) versions() (old, next held.File, err error) {
	if w.exists() {
		if old, err = held.ReadFile(w.Entry); err != nil {
			return old, next, err
		}
	}
	next = held.File{Mode: w.Kind | w.Mode&0o777, Data: []byte(w.Target)}
	if w.Kind == unix.S_IFREG {
		next.Data, err = w.Content(held.MaxFile)
	}
	return old, next, err
}

const tooLargeReason = "a protected file over 16 MiB can be neither judged nor held"

func refuseUnread(err error, name string, verdict Verdict) Decision {
	if errors.Is(err, unix.EFBIG) {
		verdict.Reason = tooLargeReason
	}
	return Decision{Outcome: Refuse, Path: name, Verdict: verdict, Failure: diskFailure(err)}
}

// decideVersion lets a version land if it is the same, came from the host, or is harmless. It holds any other.
func (r *Rules) decideVersion(w *Write, verdict Verdict) Decision {
	old, next, err := w.versions()
	if err != nil {
		return refuseUnread(err, w.Path, verdict)
	}
	return r.keepUncommitted(w, next, r.judgeVersion(w, verdict, old, next))
}

func (r *Rules) judgeVersion(w *Write, verdict Verdict, old, next held.File) Decision {
	var fault error
	switch {
	case r.isBehindGit(w):
		fault = errors.New("git's version of it is held already")
	case next.Equal(old):
		return Decision{Outcome: Allow, Path: w.Path, Verdict: verdict, IsSame: true}
	case !verdict.Class.MayBeHeld():
		// A new work tree may have the project's cordon.toml. No version may replace another.
		if verdict.Class == Denied || old.Exists() || next.IsLink() || !r.isCommitted(w.Path, next) {
			fault = harmless.ErrUnknown
		}
	case next.IsLink() && r.sharesPackages(w, verdict):
	case next.IsLink() && !r.leadsToProtected(w) && !isPackagesProgram(w, verdict):
		fault = errors.New("it links to a path that is not protected")
	default:
		fault = r.checkHarmless(w.Path, verdict.Class, old, next)
		if fault != nil && r.isFromHost(w.Path, verdict.Class, next) {
			fault = nil
		}
	}
	if fault != nil {
		return r.hold(w, verdict, next, fault)
	}
	r.ledger.NoteStood(w.Path, old)
	return allow(w.Path, verdict)
}

// isBehindGit is true for another program's edit of a file whose newer version from git is held. The edit rests on the
// old version, so it would revert git's change if it landed.
func (r *Rules) isBehindGit(w *Write) bool {
	r.held.Refresh()
	waiting := r.held.Get(w.Path)
	return waiting != nil && waiting.Exists() && waiting.Checkout.Top != "" && !w.isByGit()
}

// checkHarmless returns nil if a change is known to run nothing.
func (r *Rules) checkHarmless(name string, class Class, old, next held.File) error {
	becomesProgram := next.GitMode() == gitrepo.ModeProgram && old.GitMode() != gitrepo.ModeProgram
	switch {
	case next.IsLink() || old.IsLink():
		return harmless.ErrUnknown
	case becomesProgram:
		return errors.New("it is executable")
	case old.Exists() && string(old.Data) == string(next.Data):
		return nil
	case class == Modules && r.MayRemove(name, class):
		return r.checkModules(name, nil, next.Data) // it could be removed and made anew
	case class == Modules:
		return r.checkModules(name, old.Data, next.Data)
	case class == Listed && path.Base(name) == ".gitignore" && r.listed[name] == "" && r.listed[parent(name)] != "":
		return nil // husky keeps one in its hooks folder
	case class != Named:
		return harmless.ErrUnknown
	case old.Exists() && old.Data == nil:
		old.Data = []byte{} // nil would mean absent
	}
	return harmless.Check(name[len(r.Root(name))+1:], old.Data, next.Data)
}

// isHarmlessNow reports whether a version would land over what is at a path now.
func (r *Rules) isHarmlessNow(name string, next held.File) bool {
	old, err := held.ReadPath(name)
	return err == nil && r.checkHarmless(name, r.Classify(name, next.Mode&unix.S_IFMT).Class, old, next) == nil
}

// isFromHost reports whether a version has stood at a path in a work tree, commit or stash that no sandbox made.
func (r *Rules) isFromHost(name string, class Class, file held.File) bool {
	return r.ledger.HasStood(name, file) || (class != Hook && r.isCommitted(name, file))
}

func (r *Rules) isCommitted(name string, file held.File) bool {
	repo, tree := r.repoOf(name)
	return repo != nil && repo.HasVersion(name[len(tree.Top)+1:], file)
}

func (w *Write) resolveTarget() hostfs.Place {
	if path.IsAbs(w.Target) {
		return hostfs.Resolve(w.Target)
	}
	return hostfs.Resolve(parent(w.Path) + "/" + w.Target)
}

// sharesPackages reports whether a link named node_modules leads straight to a folder of that name in the same guarded
// place, as people make in a second work tree. The programs in that folder are protected already.
func (r *Rules) sharesPackages(w *Write, verdict Verdict) bool {
	const name = "node_modules"
	if verdict.Reason != paths.ProgramReason || path.Base(w.Path) != name {
		return false
	}
	place := w.resolveTarget()
	return path.Base(place.Path) == name && place.Mode.IsDir() && len(place.Links) == 0 &&
		r.Root(place.Path) == r.Root(w.Path) && !r.isUnprotected(place.Path+"/.bin")
}

// isPackagesProgram is true for the link that a package manager makes to a package's program. The package's files are
// never protected, so it is enough that the same link has stood there.
func isPackagesProgram(w *Write, verdict Verdict) bool {
	return verdict.Reason == paths.ProgramReason && isInPackage(w.resolveTarget().Path)
}

// leadsToProtected reports whether all that a new link leads to has been protected all along.
func (r *Rules) leadsToProtected(w *Write) bool {
	place := w.resolveTarget()
	for _, step := range append(place.Links, hostfs.Link{Path: place.Path}) {
		if r.Root(step.Path) != "" && r.Classify(step.Path, unix.S_IFREG).Class == Free {
			return false
		}
	}
	return true
}

// decideGitFile judges a new version of one of git's own files.
func (r *Rules) decideGitFile(w *Write, verdict Verdict) Decision {
	data, err := w.Content(verdict.Class.MaxSize())
	var old []byte
	if err == nil && w.exists() {
		old, err = w.Entry.Read(verdict.Class.MaxSize())
	}
	if err != nil {
		return Decision{Outcome: Refuse, Path: w.Path, Verdict: verdict, Failure: diskFailure(err)}
	}
	if w.exists() && verdict.Class != Index && string(old) == string(data) {
		return Decision{Outcome: Allow, Path: w.Path, Verdict: verdict, IsSame: true}
	}
	if verdict.Class == Pointer && w.exists() && !r.MayRemove(w.Path, Pointer) {
		return refuse(w.Path, verdict)
	}
	fault := cmp.Or(r.checkContent(w.Path, verdict.Class, old, data), r.checkHashSize(w.Path, verdict.Class, data))
	if fault == nil && path.Base(w.Path) == "index" {
		fault = r.checkConflicts(parent(w.Path), old, data)
	}
	if fault == nil && verdict.Class == Index {
		fault = r.claimIndex(w.Path, old, data)
	}
	if fault != nil && verdict.Class == Config {
		return r.holdConfig(w, verdict, old, data, fault)
	}
	if errors.Is(fault, errHiddenEntry) {
		verdict.Class = Denied // to unprotect the index is no fix
	}
	if fault != nil {
		return allowUnless(fault, w.Path, verdict)
	}
	if verdict.Class == Config {
		r.noteRemotes(w.Path, old, data) // already now, or a run that starts meanwhile takes them for the user's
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
