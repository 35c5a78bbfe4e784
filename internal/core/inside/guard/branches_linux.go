package guard

import (
	"crypto/sha256"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// branches knows what the local branches held when the run began. Git may change a protected file to any of that.
type branches struct {
	caller *notify.Caller
	areas  *areas
	isWarm bool

	// originals has what each replaced path held when the run began, which `git stash pop` brings back.
	originals map[string]version
}

type version struct {
	digest       [sha256.Size]byte
	isExecutable bool
}

func versionOf(data []byte, mode uint32) version {
	return version{sha256.Sum256(data), mode&0o111 != 0}
}

// isGit only picks who is offered git's exceptions, so that other programs get a plain error at once. Any program
// can be named git. That gains nothing, since what the exceptions let through is judged by its content.
func isGit(caller *notify.Caller) bool {
	name := path.Base(caller.Program())
	return name == "git" || strings.HasPrefix(name, "git-")
}

func (b *branches) IsCheckout(w protect.Write) bool {
	switch {
	case w.Act == protect.Remove:
		return b.mayRemove(&w)
	case w.Kind == unix.S_IFDIR:
		return isGit(b.caller) && b.hadMode(w.Path, gitrepo.ModeTree, gitrepo.ModeModule)
	case w.Kind == unix.S_IFLNK:
		return isGit(b.caller) && b.hadContent(w.Path, []byte(w.Target), gitrepo.ModeLink)
	case w.Act == protect.Install:
		data, err := w.Content(gitrepo.MaxObject)
		return err == nil && b.isKnown(w.Path, data, w.Mode)
	}
	return false
}

// mayRemove lets git remove an empty folder, and any program delete a work tree that can be checked out again.
func (b *branches) mayRemove(w *protect.Write) bool {
	tree := b.areas.rules.TreeOf(w.Path)
	isDisposable := tree != nil && b.areas.rules.IsDisposable(tree)
	if w.Was.Kind() == unix.S_IFDIR {
		return isDisposable || isGit(b.caller)
	}
	return isDisposable && b.isAsTracked(w.Path, w.Entry)
}

// isKnown reports whether a branch, or the work tree itself, had this content at the path when the run began.
func (b *branches) isKnown(name string, data []byte, mode uint32) bool {
	if original, isReplaced := b.originals[name]; isReplaced && original == versionOf(data, mode) {
		return true
	}
	if mode&0o111 != 0 {
		return b.hadContent(name, data, gitrepo.ModeProgram)
	}
	return b.hadContent(name, data, gitrepo.ModeFile)
}

func (b *branches) noteOriginal(name string, data []byte, mode uint32) {
	if b.originals == nil {
		b.originals = map[string]version{}
	}
	b.originals[name] = versionOf(data, mode)
}

// isAsTracked reports whether a file could be checked out again as it is now.
func (b *branches) isAsTracked(name string, file hostfs.Entry) bool {
	if target, err := file.Readlink(); err == nil {
		return b.hadContent(name, []byte(target), gitrepo.ModeLink)
	}
	data, err := file.Read(gitrepo.MaxObject)
	return err == nil && b.hadContent(name, data, gitrepo.ModeFile, gitrepo.ModeProgram)
}

// modeAbsent is the mode of a path in a branch that lacks it.
const modeAbsent = 0

func (b *branches) hadMode(name string, modes ...uint32) bool {
	return b.had(name, func(_ *gitrepo.Repo, entry gitrepo.Entry) bool { return slices.Contains(modes, entry.Mode) })
}

func (b *branches) hadContent(name string, data []byte, modes ...uint32) bool {
	return b.had(name, func(repo *gitrepo.Repo, entry gitrepo.Entry) bool {
		return slices.Contains(modes, entry.Mode) && repo.IsBlob(entry.ID, data)
	})
}

// had reports whether some branch's entry for a path matches.
func (b *branches) had(name string, matches func(*gitrepo.Repo, gitrepo.Entry) bool) bool {
	if b.isWarm {
		b.areas.rules.Approach(name) // the rules may have been refreshed
	}
	repo, entries := b.areas.rules.Tracked(name)
	return slices.ContainsFunc(entries, func(entry gitrepo.Entry) bool { return matches(repo, entry) })
}
