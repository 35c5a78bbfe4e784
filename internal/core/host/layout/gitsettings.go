package layout

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// addGitConfig gives git the user's settings, and then the sandbox's own. They go in as the system config, so that a
// repository's settings still win, and the global config is the private home's.
func (p *planner) addGitConfig() error {
	var settings []gitconfig.Setting
	set := func(key, value string) { settings = append(settings, gitconfig.Setting{Key: key, Value: value}) }
	p.requireRepositoryFilters()
	overrides, routes := p.sshSettings()
	settings = slices.Concat(overrides, p.userGit.defaults)
	set("include.path", systemGitConfig)
	set("credential.helper", "")
	if attributes := p.activeGitText("core.attributesfile", "git/attributes"); attributes != "" {
		set("core.attributesfile", p.addGitFile([]byte(attributes)))
	}
	settings = append(settings, p.userGit.carried...)
	set("index.recordoffsettable", "false") // the guard refuses what it would write
	if !p.shape.Guarded || p.shape.Copied {
		set("rerere.enabled", "false") // only the host's own guard can empty its list of conflicts in time
	}
	if slices.ContainsFunc(p.userGit.active, func(s gitconfig.Sourced) bool { return s.Key == "core.splitindex" }) {
		set("index.skiphash", "false") // a shared index is named after its hash
	}
	if p.shape.Renumbered { // or git takes each file for changed
		set("core.checkstat", "minimal")
		set("core.trustctime", "false")
		set("safe.directory", p.Workspace) // a pod's volume is root's
	}
	settings = slices.Concat(settings, routes, p.secrets.gitSettings(), p.signerSettings())
	for _, preset := range p.Presets {
		settings = append(settings, preset.Git...)
	}
	if ignored := p.ignoreList(); ignored != "" || p.shape.Guarded {
		p.addOwn(link.Mount{Op: link.File, Path: IgnoreFile, Source: ignored})
		set("core.excludesfile", IgnoreFile)
	}
	settings = append(settings, p.filterHidden()...)
	p.addOwn(link.Mount{Op: link.File, Path: link.OwnDir + "/gitconfig", Source: string(gitconfig.Format(settings))})
	p.plan.Env["GIT_CONFIG_SYSTEM"] = link.OwnDir + "/gitconfig"
	p.warnOfSkippedHooks()
	return nil
}

// ignoreList keeps `git add -A` from committing the files that the user always ignores, and the empty stand-ins for
// hidden files.
func (p *planner) ignoreList() string {
	var list strings.Builder
	list.WriteString(p.activeGitText("core.excludesfile", "git/ignore"))
	for _, name := range parentsFirst(p.hidden) {
		list.WriteString(p.ignoreLine(name))
	}
	return list.String()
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
