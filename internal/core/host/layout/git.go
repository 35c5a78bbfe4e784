package layout

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

const maxGitFile = 1 << 20

// follow returns the real path that a git pointer file names, or "".
func (p *planner) follow(file, prefix string) string {
	data, err := hostfs.ReadFile(file, maxGitFile)
	target, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	if err != nil || !ok || target == "" {
		return ""
	}
	return p.realFrom(path.Dir(file), target)
}

func (p *planner) realFrom(dir, name string) string {
	if !path.IsAbs(name) {
		name = dir + "/" + name
	}
	return p.fs.Resolve(name).Path
}

func (p *planner) isGitDir(dir string) bool {
	return p.fs.Exists(dir+"/HEAD") && p.fs.Exists(dir+"/objects") && p.fs.Exists(dir+"/refs")
}

// findRepository sets gitDir, and returns the repository's folder if it lies outside the workspace. A .git file can
// name any folder, so the folder counts only if it names the workspace in return.
func (p *planner) findRepository() (outside string) {
	dotGit := path.Join(p.Workspace, ".git")
	place := p.fs.Resolve(dotGit)
	gitDir := place.Path
	if place.Mode.IsRegular() {
		gitDir = p.follow(dotGit, "gitdir: ")
	}
	if !place.Exists || gitDir == "" {
		return ""
	}
	if paths.Within(gitDir, p.Workspace) {
		p.gitDir = gitDir
		return ""
	}
	// A linked work tree.
	common := gitrepo.CommonDir(gitDir)
	if common != gitDir && p.isGitDir(common) && p.follow(gitDir+"/gitdir", "") == dotGit {
		p.gitDir = gitDir
		return common
	}
	// A submodule.
	settings := gitconfig.Loader{}
	settings.Load(gitDir + "/config")
	trees := settings.Values("core.worktree")
	if len(trees) > 0 && p.isGitDir(gitDir) && p.realFrom(gitDir, trees[len(trees)-1]) == p.Workspace {
		p.gitDir = gitDir
		return gitDir
	}
	if !p.IsWritable(gitDir) {
		p.warn("%s points to %s, which does not point back, so git will not find it; "+
			"if it is yours, pass it to --write", dotGit, gitDir)
	}
	return ""
}
