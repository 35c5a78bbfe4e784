package layout

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// addUserGitRules protects what the user's own git config names, in any scope and under any condition.
func (p *planner) addUserGitRules(roots []string) {
	config := gitconfig.EveryScope(p.Host)
	p.gitFiles = config.Files
	for _, file := range config.Files {
		p.restrictName(link.Protected, file, "", "git runs commands that it names")
	}
	for _, run := range config.RunPaths() {
		if run.Name == "" {
			continue
		}
		p.restrictName(link.Protected, path.Clean(config.Path(run.Name, p.Workspace)), "", run.Reason())
		if !path.IsAbs(run.Name) && !strings.HasPrefix(run.Name, "~") {
			for _, root := range roots { // it holds in every repository
				p.addRule(link.Protected, root, "**"+paths.Spell(path.Join("/", run.Name), "/"), run.Reason())
			}
		}
	}
	p.addPushRules(append(config.Settings, p.addIncludedConfigs()...))
	// A clone may keep such a place as its origin.
	for _, entry := range p.Policy.Entries(policy.Read) {
		if pattern := entry.Path(); pattern.Glob == "" {
			p.addRule(link.Readable, p.fs.Resolve(pattern.Root).Path, "", "")
		}
	}
}

// addIncludedConfigs passes on what the repository's config includes from places that the guard cannot read. It leaves
// out the settings that name no path, as those may hold secrets, and returns them.
func (p *planner) addIncludedConfigs() (others []gitconfig.Setting) {
	if p.gitDir == "" {
		return nil
	}
	config := gitconfig.Loader{Home: p.Host.Home, EveryInclude: true}
	own := gitrepo.ConfigFiles(p.gitDir)
	for _, file := range own {
		config.Load(file)
	}
	for _, file := range config.Files {
		if slices.Contains(own, file) || p.isWritable(path.Clean(file)) {
			continue
		}
		data, _ := hostfs.ReadFile(file, gitconfig.MaxFileSize)
		var named []gitconfig.Setting
		for _, s := range gitconfig.Parse(data) {
			if s.NamesPath() {
				named = append(named, s)
			} else {
				others = append(others, s)
			}
		}
		p.addRule(link.Included, path.Clean(file), "", string(gitconfig.Format(named)))
		p.gitFiles = append(p.gitFiles, file)
	}
	return others
}

// addPushRules says what decides whether a bare `git push` on the host would open a new way out.
func (p *planner) addPushRules(settings []gitconfig.Setting) {
	p.addRule(link.Hosts, "", "", p.Policy.Reachable().String())
	if routing := gitconfig.PushSettings(settings); len(routing) > 0 {
		p.addRule(link.UserGit, "", "", string(gitconfig.Format(routing)))
	}
}
