package protect

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

const foreignReason = "it belongs to a work tree outside the sandbox, where git would act on it"

// gitState is what Rules knows of the places that repositories refer to.
type gitState struct {
	// places is true for a path that the policy lets a sandbox read, and false for one that is not the host's own.
	places map[string]bool
	// remotePaths has the paths where git looks for a local remote. The value is the config that names the path.
	remotePaths map[string]string
	// foreign has the git directories of the user's work trees that lie outside the guarded places.
	foreign map[string]bool
	// steps has the git directories in whose stopped rebases a command has written, with notes of the user's steps.
	steps map[string][]string
	push  pushLimits

	// See gitnotes.go for these.
	hasWork  bool
	newNotes []string

	// See objects.go for these.
	suspects map[*origin.Repo]*suspects
	linked   map[uint64]bool // the inodes that were written, and had several names
}

func newGitState() gitState {
	return gitState{
		places: map[string]bool{}, remotePaths: map[string]string{}, foreign: map[string]bool{},
		steps: map[string][]string{}, suspects: map[*origin.Repo]*suspects{}, linked: map[uint64]bool{},
		push: pushLimits{known: map[string]map[string]bool{}, isNew: map[string]bool{}},
	}
}

func (g gitState) addPlace(rule link.Rule) {
	if _, isKnown := g.places[rule.Path]; !isKnown || rule.Kind != link.Readable {
		g.places[rule.Path] = rule.Kind == link.Readable
	}
}

// isReadOnly reports whether a path that is not guarded is the same inside as on the host.
func (g gitState) isReadOnly(name string) bool {
	for ; name != ""; name = parent(name) {
		if isReadable, isKnown := g.places[name]; isKnown {
			return isReadable
		}
	}
	return g.places["/"]
}

// withGitState adds to a verdict what only a mechanism that sees each write can protect. A sweep would take the
// user's own work in another work tree for the command's. Approach must have seen the path.
func (r *Rules) withGitState(verdict Verdict, name string, kind uint32) Verdict {
	if verdict.Class == Denied {
		return verdict
	}
	r.watchSequencer(name)
	if err := r.checkCommit(name); err != nil {
		return Verdict{Denied, err.Error()}
	}
	namedBy, isRemote := r.git.remotePaths[name]
	if isRemote && verdict.Class == Free && kind == unix.S_IFREG && exists(namedBy) && !r.isUnprotected(name) {
		return Verdict{Listed, remotePathReason}
	}
	for gitDir := range r.git.foreign {
		if len(name) > len(gitDir) && paths.Within(name, gitDir) && isWorkTreeState(name[len(gitDir)+1:]) &&
			!r.isUnprotected(name) {
			return Verdict{Fixed, foreignReason}
		}
	}
	return verdict
}

// isWorkTreeState reports whether a path in a git directory says what its work tree holds, or what git does there
// next. Locks and logs are left out, as `git gc` writes those of every work tree.
func isWorkTreeState(name string) bool {
	name = strings.ToLower(paths.WithoutLigatures(name))
	first, _, _ := strings.Cut(name, "/")
	if strings.HasSuffix(first, ".lock") {
		return false
	}
	return isIndexName(first) || slices.Contains(sequencerFolders(), first) || name == "info/sparse-checkout" ||
		slices.Contains([]string{"head", "auto_merge", "squash_msg", "config.worktree"}, first) ||
		strings.HasSuffix(first, "_head") || strings.HasPrefix(first, "merge_") || strings.HasPrefix(first, "bisect_")
}

// isForeign reports whether a git directory is that of a work tree of the user's, outside the guarded places.
func (r *Rules) isForeign(gitDir string, config *gitconfig.Loader) bool {
	top := workTreeOf(gitDir, config)
	// The user has granted the git directory of a work tree that the workspace is a part of.
	isAround := r.repository == "" && paths.Within(r.workspace, top) && gitDir == top+"/.git"
	return r.Root(top) == "" && top != r.workspace && !isAround && !r.IsMade(gitDir)
}
