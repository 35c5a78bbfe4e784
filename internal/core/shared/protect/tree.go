package protect

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// What the host's commits hold may be checked out at a protected path. So whoever chooses where a work tree starts
// could map any tracked file onto a protected path. Hence no command may start a work tree or a repository in a
// protected folder. And a work tree that a command starts elsewhere may check out only the paths that would be
// protected wherever it lay.

const repositoryReason = "git would take a protected folder for a repository or a work tree"

// Tree is a git work tree.
type Tree struct {
	Top, gitDir string
	// made means that a sandbox made the git directory.
	made bool
	// isUsers means that no sandbox made it, or chose the work tree's place.
	isUsers bool
}

// isProtectedFolder reports whether all that a folder could hold is protected.
func (r *Rules) isProtectedFolder(dir string) bool {
	root := r.Root(dir)
	if root == "" || r.isUnprotected(dir+"/.git") {
		return false
	}
	return classifyNames(root, dir+"/file", unix.S_IFREG).Class != Free ||
		r.covering(r.listed, link.Protected, dir) != ""
}

// checkTop judges a folder that is to be the top of a work tree.
func (r *Rules) checkTop(dir string) error {
	if len(dir) >= unix.PathMax {
		return unix.ENAMETOOLONG
	}
	r.Approach(dir)
	if r.isProtectedFolder(dir) {
		return fmt.Errorf("git would then check files out into the protected %.200s", dir)
	}
	return nil
}

// startsRepository reports whether making a path would bring a git directory about.
func startsRepository(name string) bool {
	return Completes(name) || (isDotGit(path.Base(name)) && !exists(name))
}

// isPlacedByUser does not rest on the Memory alone, which `cordon clean` drops. Anyone can point at a repository, so
// the repository must name the work tree in return.
func (r *Rules) isPlacedByUser(top, gitDir string, config *gitconfig.Loader) bool {
	dotGit := top + "/.git"
	if r.IsMade(gitDir) || r.IsMade(dotGit) {
		return false
	}
	if hostfs.Lstat(dotGit).Kind() != unix.S_IFREG {
		return true
	}
	named := config.Values("core.worktree")
	if back, err := hostfs.ReadFile(gitDir+"/gitdir", gitconfig.MaxFileSize); err == nil {
		named = []string{path.Dir(trimLine(back))}
	}
	return slices.ContainsFunc(named, func(name string) bool {
		return hostfs.Resolve(absolute(name, gitDir)).Path == top
	})
}

// MayCheckOut reports whether a work tree that a command has placed at top may check out a protected path in it.
func (r *Rules) MayCheckOut(top, gitDir, name string) bool {
	if r.isProtectedFolder(top) {
		return false
	}
	rel := name[len(top):]
	if classifyNames(top, name, unix.S_IFLNK).Class != Free {
		return true
	}
	return r.covering(r.listed, link.Protected, r.workspace+rel) != "" ||
		slices.ContainsFunc(r.loadConfig(gitDir).Paths("core.hookspath"), func(hooks string) bool {
			return filepath.IsLocal(hooks) && hooks[0] != '~' && paths.Within(name, path.Join(top, hooks))
		})
}

// TreeOf returns the innermost work tree that may check out a protected path, or nil. Approach must have seen the
// path.
func (r *Rules) TreeOf(name string) *Tree {
	for dir := parent(name); dir != ""; dir = parent(dir) {
		tree := r.trees[dir]
		if tree != nil && (tree.isUsers || dir == r.workspace || r.MayCheckOut(dir, tree.gitDir, name)) {
			return tree
		}
	}
	return nil
}

// isDisposable reports whether a sandbox made a work tree other than the workspace.
func (r *Rules) isDisposable(tree *Tree) bool {
	return tree.Top != r.workspace && (tree.made || r.IsMade(tree.gitDir))
}

// repoOf returns the repository whose commits may be checked out at a protected path, or nil, and its work tree.
func (r *Rules) repoOf(name string) (*origin.Repo, *Tree) {
	tree := r.TreeOf(name)
	if tree == nil {
		return nil, nil
	}
	return r.repo(tree.gitDir), tree
}
