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
	r.protectNamed(gitDir, config, []string{dir})
	r.topsByGitDir[gitDir] = dir
	if repo := r.repo(gitDir); repo != nil {
		r.inspectTracked(gitrepo.Open(repo.Dir()), gitDir, dir)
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
	own := gitrepo.ConfigFiles(gitDir)
	config := &gitconfig.Loader{Home: r.homes[""], Homes: r.homes, Known: r.included, EveryInclude: true}
	for _, file := range own {
		config.Load(file)
	}
	included := slices.DeleteFunc(config.Files, func(file string) bool { return slices.Contains(own, file) })
	config.Files = slices.Concat(own, included)
	return config
}

// runPaths returns where the files may be that a config makes git run. A relative core.hooksPath starts at the work
// tree for most hooks, and at the git directory for some.
func runPaths(config *gitconfig.Loader, gitDir, top string) (found []gitconfig.RunPath) {
	for _, run := range config.RunPaths() {
		if run.Name == "" {
			continue
		}
		found = append(found, gitconfig.RunPath{Key: run.Key, Name: path.Clean(config.Path(run.Name, top))})
		if run.Key == gitconfig.HooksKey && !strings.HasPrefix(run.Name, "..") {
			found = append(found, gitconfig.RunPath{Key: run.Key, Name: path.Clean(config.Path(run.Name, gitDir))})
		}
	}
	return found
}

// protectNamed protects what a repository's config names, for the work trees at tops.
func (r *Rules) protectNamed(gitDir string, config *gitconfig.Loader, tops []string) {
	for _, file := range config.Files[2:] {
		r.follow(file, configReason)
	}
	for _, top := range tops {
		for _, run := range runPaths(config, gitDir, top) {
			r.follow(run.Name, run.Reason())
		}
	}
	if r.protectRemotePaths(gitDir, config, tops) {
		_ = r.watch(gitDir)
	}
}

// forbidLinksToWorkTree keeps links out of the way to core.worktree, where git on the host writes its checkouts. It
// also protects what the config names from there, as no .git need mark that folder.
func (r *Rules) forbidLinksToWorkTree(gitDir string) {
	config := r.loadConfig(gitDir)
	for _, top := range config.Values("core.worktree") {
		r.forbidLinks(absolute(top, gitDir), gitDir+"/config")
		_ = r.watch(gitDir)
	}
	r.protectNamed(gitDir, config, workTrees(gitDir, config))
	if r.Root(gitDir) != "" && r.isForeign(gitDir, config) {
		r.git.foreign[gitDir] = true
	} else {
		delete(r.git.foreign, gitDir)
	}
}
