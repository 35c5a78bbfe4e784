package config

import (
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// FindWorkspace returns the real path of the workspace: named, if that is
// not empty, else the top of the git work tree, else the starting directory.
func FindWorkspace(host Host, named string) (string, error) {
	if named != "" {
		place := hostfs.Resolve(host.Abs(named))
		if !place.Mode.IsDir() {
			return "", fmt.Errorf("--workspace: %s is not a directory", named)
		}
		return place.Path, nil
	}
	home := realHome(host)
	// A repository of dotfiles at home must not make all of home writable.
	for dir := host.Dir; !paths.Within(home, dir); dir = path.Dir(dir) {
		if isWorkTree(dir) {
			return unlessSettings(host, dir, true)
		}
	}
	if paths.Within(home, host.Dir) {
		return "", fmt.Errorf("%s is too wide to be the workspace; "+
			"change to a project's folder, or pass --workspace DIR", host.Dir)
	}
	return unlessSettings(host, host.Dir, false)
}

func realHome(host Host) string { return hostfs.Resolve(host.Home).Path }

// enclosingWorkTrees returns the work trees above the workspace, outermost first.
func enclosingWorkTrees(host Host, workspace string) (trees []string) {
	home := realHome(host)
	for dir := path.Dir(workspace); !paths.Within(home, dir); dir = path.Dir(dir) {
		if isWorkTree(dir) {
			trees = slices.Insert(trees, 0, dir)
		}
	}
	return trees
}

// isWorkTree reports whether dir has a .git. It ignores a .git that another user put in a shared folder such as /tmp.
func isWorkTree(dir string) bool {
	owner, exists := hostfs.Owner(path.Join(dir, ".git"))
	if !exists {
		return false
	}
	folderOwner, _ := hostfs.Owner(dir)
	return slices.Contains([]uint32{folderOwner, uint32(os.Geteuid())}, owner)
}
