package layout

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/gitconfig"
	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/link"
	"github.com/cordon/cordon/internal/policy"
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

// findRepository sets gitDir, and returns the repository's folder if that lies
// outside the workspace. A .git file can name any folder, so only one that
// names the workspace in return counts.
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
	if policy.Within(gitDir, p.Workspace) {
		p.gitDir = gitDir
		return ""
	}
	if common := commonDir(gitDir); common != gitDir && p.isGitDir(common) && p.follow(gitDir+"/gitdir", "") == dotGit {
		p.gitDir = gitDir
		return common
	}
	settings := gitconfig.Loader{}
	settings.Load(gitDir + "/config")
	if trees := settings.Values("core.worktree"); len(trees) > 0 && p.isGitDir(gitDir) && p.realFrom(gitDir, trees[len(trees)-1]) == p.Workspace {
		p.gitDir = gitDir
		return gitDir
	}
	if !p.IsWritable(gitDir) {
		p.warn("%s points to %s, which does not point back, so git will not find it; if it is yours, pass it to --write", dotGit, gitDir)
	}
	return ""
}

// commonDir returns the repository that a linked worktree's git directory belongs to.
func commonDir(gitDir string) string {
	if parent := path.Dir(gitDir); path.Base(parent) == "worktrees" {
		return path.Dir(parent)
	}
	return gitDir
}

// protectRepository protects the repository and submodules of the work tree at dir.
func (p *planner) protectRepository(dir string, seen map[string]bool) {
	dotGit := path.Join(dir, ".git")
	gitDir := dotGit
	switch place := p.fs.Resolve(dotGit); {
	case place.Mode.IsRegular():
		p.protect(dotGit, "it tells git where its config and hooks are")
		gitDir = p.follow(dotGit, "gitdir: ")
	case !place.Exists:
		p.protect(dotGit, "it tells git where its config and hooks are")
		return
	}
	if gitDir != "" {
		p.protectGitDir(gitDir, dir, seen)
	}
	modules, _ := hostfs.ReadBeneath(dir, ".gitmodules", maxGitFile)
	for _, setting := range gitconfig.Parse(modules) {
		if !strings.HasSuffix(setting.Key, ".path") {
			continue
		}
		if tree := p.realFrom(dir, setting.Value); policy.Within(tree, dir) && p.fs.Exists(tree+"/.git") {
			p.protectWorkTree(tree, seen)
		}
	}
}

func (p *planner) protectGitDir(gitDir, workTree string, seen map[string]bool) {
	common := commonDir(gitDir)
	if seen[gitDir+"\x00"] {
		return
	}
	seen[gitDir+"\x00"] = true
	dirs := append(p.nestedGitDirs(common, 0), gitDir)
	for _, dir := range slices.Compact(dirs) {
		for _, protection := range policy.GitProtections {
			p.protect(path.Join(dir, protection.Name), protection.Reason)
		}
	}
	// An empty hooks folder means the same to git as none, and can be protected.
	if hooks := common + "/hooks"; !p.fs.Exists(hooks) && !p.isUnprotected(hooks) && p.isGitDir(common) {
		p.reserve(p.frozen, hooks, "git runs its hooks")
	}
	local := gitconfig.Loader{Home: p.Host.Home, EveryInclude: true}
	local.Load(common + "/config")
	local.Load(gitDir + "/config.worktree")
	for _, file := range slices.Concat(local.Files, p.userGit.Files) {
		p.protect(file, "git runs commands that it names")
	}
	for _, hooks := range slices.Concat(local.Values("core.hookspath"), p.userGit.Values("core.hookspath")) {
		if hooks != "" {
			p.protect(path.Clean(local.Path(hooks, workTree)), "git runs its hooks (core.hooksPath)")
		}
	}
}

// nestedGitDirs returns gitDir, with the git directories of its worktrees and submodules.
func (p *planner) nestedGitDirs(gitDir string, depth int) []string {
	const maxDepth = 16
	inside := []string{gitDir}
	var found []string
	if depth == 0 || p.fs.Exists(gitDir+"/HEAD") {
		found, inside = inside, []string{gitDir + "/worktrees", gitDir + "/modules"}
	}
	for _, dir := range inside {
		entries, _, err := hostfs.List(dir, 0)
		if depth > maxDepth || (err != nil && !hostfs.IsAbsent(err)) {
			p.protect(dir, "it may hold git hooks, and cannot be searched")
			continue
		}
		for _, entry := range entries {
			if entry.IsDir() {
				found = append(found, p.nestedGitDirs(path.Join(dir, entry.Name()), depth+1)...)
			}
		}
	}
	return found
}

// carriedGitKeys are the user's settings that shape commits and cannot run code.
var carriedGitKeys = []string{
	"user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
	"init.defaultbranch", "core.autocrlf", "core.eol", "pull.rebase", "pull.ff",
	"merge.conflictstyle", "push.default", "push.autosetupremote", "safe.directory",
}

// addGitConfig gives git the user's identity. It goes in as the system
// config, so that a repository's own identity still wins.
func (p *planner) addGitConfig() {
	p.userGit = gitconfig.Loader{Home: p.Host.Home, GitDir: p.gitDir}
	files := []string{p.Host.XDG("CONFIG", "git/config"), p.Host.PathVariable("", ".gitconfig")}
	if global := p.Host.PathVariable("GIT_CONFIG_GLOBAL", ""); global != "" {
		files = []string{global}
	}
	for _, file := range files {
		if file != "" {
			p.userGit.Load(file)
		}
	}
	settings := []gitconfig.Setting{{Key: "include.path", Value: "/etc/gitconfig"}, {Key: "credential.helper"}}
	for _, setting := range p.userGit.Settings {
		if slices.Contains(carriedGitKeys, setting.Key) {
			settings = append(settings, setting)
		}
	}
	// Without the user's ignore list, `git add -A` would commit what they never do.
	ignore := p.Host.XDG("CONFIG", "git/ignore")
	if named := p.userGit.Values("core.excludesfile"); len(named) > 0 {
		ignore = p.userGit.Path(named[len(named)-1], p.Workspace)
	}
	if ignore != "" && p.plantedLink(p.fs.Resolve(ignore), nil) == "" && !p.isHostile(p.fs.Resolve(ignore).Path) {
		if data, err := hostfs.ReadFile(ignore, maxGitFile); err == nil {
			p.addOwn(link.Mount{Op: link.File, Path: ownDir + "/gitignore", Source: string(data)})
			settings = append(settings, gitconfig.Setting{Key: "core.excludesfile", Value: ownDir + "/gitignore"})
		}
	}
	p.addOwn(link.Mount{Op: link.File, Path: ownDir + "/gitconfig", Source: string(gitconfig.Format(settings))})
	p.plan.Env["GIT_CONFIG_SYSTEM"] = ownDir + "/gitconfig"
	p.pass("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
}
