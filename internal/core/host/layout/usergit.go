package layout

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// addUserGitRules protects what the user's own git config names.
func (p *planner) addUserGitRules(roots []string) {
	const hooksReason = "git runs its hooks (core.hooksPath)"
	for _, file := range p.userGit.Files {
		p.restrictName(link.Protected, file, "", "git runs commands that it names")
	}
	for _, hooks := range p.userGit.Paths("core.hookspath") {
		if hooks == "" || path.Clean(hooks) == "." {
			continue
		}
		p.restrictName(link.Protected, path.Clean(p.userGit.Path(hooks, p.Workspace)), "", hooksReason)
		if !path.IsAbs(hooks) && !strings.HasPrefix(hooks, "~") {
			for _, root := range roots { // it holds in every repository
				p.addRule(link.Protected, root, "**"+paths.Spell(path.Join("/", hooks), "/"), hooksReason)
			}
		}
	}
}
