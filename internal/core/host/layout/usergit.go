package layout

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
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
	// A clone may keep such a place as its origin.
	for _, entry := range p.Policy.Entries(policy.Read) {
		if pattern := entry.Path(); pattern.Glob == "" {
			p.addRule(link.Readable, p.fs.Resolve(pattern.Root).Path, "", "")
		}
	}
}
