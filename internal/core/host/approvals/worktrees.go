package approvals

import (
	"path"
	"path/filepath"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/origin"
)

// The work trees of one repository share their approvals. One that a command has made or moved does not: it chose the
// place, and so where a relative path in cordon.toml leads.

const maxWorkTrees = 1000

// OtherWorkTrees returns the other work trees of the repository whose work tree is the workspace. Any folder can ship a
// .git file, and any repository can name a folder, so a work tree counts only if it and the repository name each other.
func OtherWorkTrees(workspace string) []string {
	gitDir := gitrepo.GitDir(workspace)
	if gitDir == "" {
		return nil
	}
	common := gitrepo.CommonDir(gitDir)
	var tops []string
	if path.Base(common) == ".git" {
		tops = append(tops, path.Dir(common))
	}
	linked, _, _ := hostfs.List(common+"/worktrees", maxWorkTrees)
	for _, entry := range linked {
		if top := gitrepo.WorkTreeOf(common + "/worktrees/" + entry.Name()); top != "" {
			tops = append(tops, top)
		}
	}
	if !slices.Contains(tops, workspace) {
		return nil
	}
	return slices.DeleteFunc(tops, func(top string) bool { return top == workspace })
}

// others returns the stores of the other work trees.
func (s Store) others() (stores []Store) {
	if s.dir == "" {
		return nil
	}
	for _, top := range OtherWorkTrees(s.workspace) {
		stores = append(stores, Open(s.stateDir, top))
	}
	return stores
}

// sharedVersions returns what is approved in the other work trees. Each version holds at the same place in this one,
// and for the very same file, such as a hook in the repository.
func (s Store) sharedVersions() (shared []Version) {
	ledger := origin.NewLedger(journal.RecordsDir(s.stateDir, s.workspace))
	for _, other := range s.others() {
		versions, _ := other.ownVersions() // a damaged list is reported in its own work tree
		if len(versions) == 0 || ledger.HasWorkTree(s.workspace) || ledger.HasWorkTree(other.workspace) {
			continue
		}
		for _, version := range versions {
			same := version
			same.Path, _ = filepath.Rel(s.workspace, path.Join(other.workspace, version.Path))
			shared = append(shared, same, version)
		}
	}
	return shared
}
