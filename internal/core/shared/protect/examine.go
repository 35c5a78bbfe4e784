package protect

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// This file finds what a repository's config makes git run or read.

// examineFolder reads the repository that a folder is, or is the work tree of, and protects what its config names.
func (r *Rules) examineFolder(dir string) {
	r.trees[dir] = nil
	if IsGitDir(dir) {
		r.repo(dir)
		r.examineGitDir(dir)
	}
	dotGit := dir + "/.git"
	gitDir := dotGit
	switch hostfs.Lstat(dotGit).Kind() {
	case 0:
		return
	case unix.S_IFDIR:
	default:
		if data, err := hostfs.ReadFile(dotGit, gitconfig.MaxFileSize); err == nil {
			gitDir = absolute(strings.TrimPrefix(trimLine(data), "gitdir: "), dir)
		}
		place := hostfs.Resolve(gitDir)
		for _, step := range place.Links {
			r.addLinkOnPath(step.Path, Verdict{Fixed, pointerReason})
		}
		gitDir = place.Path
		r.forbidLinks(gitDir, dotGit)
		_ = r.memory.Add(watchFact + dotGit)
	}
	config := r.loadConfig(gitDir)
	r.trees[dir] = &Tree{dir, gitDir, r.IsMade(gitDir), r.isPlacedByUser(dir, gitDir, config)}
	r.examineGitDir(gitDir)
	for _, file := range config.Files[2:] {
		r.follow(file, configReason)
	}
	for _, hooks := range hookFolders(config, gitDir, dir) {
		r.follow(hooks, hooksReason+" (core.hooksPath)")
	}
	if repo := r.repo(gitDir); repo != nil {
		r.inspectTracked(repo, gitDir, dir)
	}
}

func (r *Rules) examineGitDir(gitDir string) {
	common := gitrepo.CommonDir(gitDir)
	r.forbidLinksToWorkTree(gitDir)
	r.search(common+"/hooks", searchBudget/10)
	for _, name := range []string{common + "/hooks", common + "/config", gitDir + "/config.worktree"} {
		if kind := hostfs.Lstat(name).Kind(); kind != 0 {
			r.Inspect(name, kind)
		}
	}
}

// loadConfig puts the repository's own two files first in Files.
func (r *Rules) loadConfig(gitDir string) *gitconfig.Loader {
	own := []string{gitrepo.CommonDir(gitDir) + "/config", gitDir + "/config.worktree"}
	config := &gitconfig.Loader{Home: r.homes[""], Homes: r.homes, EveryInclude: true}
	for _, file := range own {
		config.Load(file)
	}
	included := slices.DeleteFunc(config.Files, func(file string) bool { return slices.Contains(own, file) })
	config.Files = slices.Concat(own, included)
	return config
}

// hookFolders returns where core.hooksPath may lead. A relative one starts at the work tree for most hooks, and at the
// git directory for some.
func hookFolders(config *gitconfig.Loader, gitDir, top string) (folders []string) {
	for _, hooks := range config.Paths("core.hookspath") {
		if hooks != "" {
			folders = append(folders, path.Clean(config.Path(hooks, top)))
		}
		if hooks != "" && !strings.HasPrefix(hooks, "..") {
			folders = append(folders, path.Clean(config.Path(hooks, gitDir)))
		}
	}
	return folders
}

// forbidLinksToWorkTree keeps links out of the way to core.worktree, where git on the host writes its checkouts.
func (r *Rules) forbidLinksToWorkTree(gitDir string) {
	for _, top := range r.loadConfig(gitDir).Values("core.worktree") {
		r.forbidLinks(absolute(top, gitDir), gitDir+"/config")
		_ = r.memory.Add(watchFact + gitDir)
	}
}
