package layout

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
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

// carriedGitKeys are the user's settings that shape commits and cannot run code.
var carriedGitKeys = []string{
	"user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
	"init.defaultbranch", "core.autocrlf", "core.eol", "pull.rebase", "pull.ff",
	"merge.conflictstyle", "push.default", "push.autosetupremote", "safe.directory",
}

// addGitConfig gives git the user's identity. It goes in as the system
// config, so that a repository's own identity still wins.
func (p *planner) addGitConfig() error {
	settings := []gitconfig.Setting{{Key: "include.path", Value: "/etc/gitconfig"}, {Key: "credential.helper"}}
	// The guard refuses what these would write.
	for _, key := range []string{"index.recordoffsettable", "rerere.enabled"} {
		settings = append(settings, gitconfig.Setting{Key: key, Value: "false"})
	}
	if p.shape.Renumbered { // or git takes each file for changed
		settings = append(settings,
			gitconfig.Setting{Key: "core.checkstat", Value: "minimal"},
			gitconfig.Setting{Key: "core.trustctime", Value: "false"},
			gitconfig.Setting{Key: "safe.directory", Value: p.Workspace}, // a pod's volume is root's
		)
	}
	for _, setting := range p.userGit.Settings {
		if slices.Contains(carriedGitKeys, setting.Key) {
			settings = append(settings, setting)
		}
	}
	settings = append(settings, p.secrets.gitSettings()...)
	for _, preset := range p.Presets {
		settings = append(settings, preset.Git...)
	}
	if ignored := p.ignoreList(); ignored != "" || p.shape.Guarded {
		p.addOwn(link.Mount{Op: link.File, Path: IgnoreFile, Source: ignored})
		settings = append(settings, gitconfig.Setting{Key: "core.excludesfile", Value: IgnoreFile})
	}
	settings = append(settings, p.filterHidden()...)
	p.addOwn(link.Mount{Op: link.File, Path: link.OwnDir + "/gitconfig", Source: string(gitconfig.Format(settings))})
	p.plan.Env["GIT_CONFIG_SYSTEM"] = link.OwnDir + "/gitconfig"
	p.pass("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
	return nil
}

// ignoreList keeps `git add -A` from committing the files that the user always ignores, and the empty stand-ins for
// hidden files.
func (p *planner) ignoreList() (list string) {
	file := p.Host.XDG("CONFIG", "git/ignore")
	if named := p.userGit.Paths("core.excludesfile"); len(named) > 0 {
		file = p.userGit.Path(named[len(named)-1], p.Workspace)
	}
	if file != "" && p.plantedLink(p.fs.Resolve(file), nil) == "" && !p.isHostile(p.fs.Resolve(file).Path) {
		data, _ := hostfs.ReadFile(file, maxGitFile)
		list = string(data)
	}
	var masks strings.Builder
	for _, name := range parentsFirst(p.hidden) {
		masks.WriteString(p.ignoreLine(name))
	}
	return list + masks.String()
}

// IgnoreFile is the sandbox's list of what git ignores. Under the guard, it grows as more files are masked.
const IgnoreFile = link.OwnDir + "/gitignore"

// IgnoreLine returns the text to add to IgnoreFile for a masked file, or "".
func (plan *Plan) IgnoreLine(name string) string { return plan.planner.ignoreLine(name) }

func (p *planner) ignoreLine(name string) string {
	rel, isInside := strings.CutPrefix(name, p.Workspace+"/")
	if !isInside || strings.Contains(rel, "\n") || p.isInGitDir(name) {
		return ""
	}
	return "\n" + strings.ReplaceAll(paths.Spell("/"+rel, "/"), " ", `\ `)
}
