package layout

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// mostHookFiles bounds a folder that is shown whole, as each file in it is read at each start.
const mostHookFiles = 200

// carryFolder shows the hooks or the templates that a setting names, and returns their path.
func (p *planner) carryFolder(s gitconfig.Sourced) string {
	dir := p.hostPath(strings.TrimPrefix(s.Value, ":(optional)"))
	switch {
	case dir == "":
		return s.Value
	case !p.isUsersConfig(s.File):
	case s.Key == "core.hookspath":
		p.showHooks(dir)
	case !p.showWhole(dir):
		p.showHooks(dir + "/hooks")
		p.showWhole(dir + "/info")
	}
	return dir
}

// showHooks shows a folder of hooks. Of one that may hold other things, it shows only the hooks and their helpers.
func (p *planner) showHooks(dir string) {
	if p.showWhole(dir) {
		return
	}
	for _, hook := range gitconfig.HookNames() {
		p.showScript(dir + "/" + hook)
		p.showWhole(dir + "/" + hook + ".d")
	}
	if p.isTooWide(p.fs.Resolve(dir).Path) {
		return
	}
	entries, _, _ := hostfs.List(dir, mostHookFiles)
	for _, entry := range entries {
		if path.Ext(entry.Name()) != "" {
			p.showScript(dir + "/" + entry.Name())
		}
	}
}

// showWhole grants a small folder that is for git alone, less its secrets. It reports whether the folder is in view.
func (p *planner) showWhole(dir string) bool {
	place := p.fs.Resolve(dir)
	if !place.Mode.IsDir() || p.isHostile(place.Path) || p.plantedLink(place, nil) != "" {
		return p.isVisible(place.Path)
	}
	if p.userGit.shown[place.Path] {
		p.addLinks(place)
		return true
	}
	wasVisible := p.isVisible(place.Path)
	names, isSmall := listHookFiles(place.Path, mostHookFiles)
	if !wasVisible && (!isSmall || p.isTooWide(place.Path) || !isForGit(place.Path, names) || !isGrantable(place)) {
		return false
	}
	p.userGit.shown[place.Path] = true
	p.addLinks(place)
	if !wasVisible {
		p.grantPath(dir, gitOrigin)
	}
	for _, name := range names {
		switch file := p.fs.Resolve(name); {
		case len(file.Links) > 0 && file.Mode.IsDir():
			p.showWhole(name)
		case len(file.Links) > 0:
			p.showScript(name)
		case wasVisible, p.isAskedFor(name):
		case path.Base(name) == ".git", !file.Mode.IsRegular() && !file.Mode.IsDir():
			p.deny(p.hidden, name, restriction{origin: "it lies among your git hooks, and is none", grant: name})
		case file.Mode.IsRegular():
			if mask, isNeeded := p.maskFor(file); isNeeded {
				p.deny(p.hidden, name, mask)
			}
		case file.Mode&0o055 == 0 && place.Mode&0o055 != 0:
			p.deny(p.hidden, name, restriction{origin: ownerOnlyOrigin, grant: name})
		}
	}
	return true
}

// listHookFiles lists what lies in a folder at any depth, but not in a repository's own files or in dependencies.
func listHookFiles(top string, limit int) (names []string, isComplete bool) {
	for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
		entries, isListed, err := hostfs.List(queue[0], limit)
		if !isListed || err != nil || len(names)+len(entries) > limit {
			return names, false
		}
		for _, entry := range entries {
			name := queue[0] + "/" + entry.Name()
			names = append(names, name)
			if entry.IsDir() && entry.Name() != ".git" && !paths.HoldsDependencies(entry.Name()) {
				queue = append(queue, name)
			}
		}
	}
	return names, true
}

// isForGit reports whether a folder is one of hooks or templates: by its name, or as it holds nothing else.
func isForGit(dir string, names []string) bool {
	base := strings.ToLower(path.Base(dir))
	if strings.Contains(base, "hook") || (strings.Contains(base, "templ") && strings.Contains(dir, "git")) {
		return true
	}
	isHook := func(name string) bool { return slices.Contains(gitconfig.HookNames(), strings.TrimSuffix(name, ".d")) }
	return isHook(base) || !slices.ContainsFunc(names, func(name string) bool {
		const inTemplate = "hooks info branches description config HEAD exclude attributes"
		return path.Dir(name) == dir && !isHook(path.Base(name)) && !wordlist.Has(inTemplate, path.Base(name))
	})
}

// hooksDir returns the folder in which git looks for the workspace's hooks, or "".
func (p *planner) hooksDir() (dir string) {
	g := &p.userGit
	if p.gitDir != "" {
		dir = gitrepo.CommonDir(p.gitDir) + "/hooks"
	}
	for _, s := range slices.Concat(g.active, gitconfig.Flatten(g.place.Holds, g.repository...)) {
		if s.Key == "core.hookspath" {
			dir = (&gitconfig.Loader{Home: p.Host.Home}).Path(strings.TrimPrefix(s.Value, ":(optional)"), p.Workspace)
		}
	}
	return dir
}

// warnOfSkippedHooks runs once the restrictions are known. Git skips a hook that it cannot see, and says nothing.
func (p *planner) warnOfSkippedHooks() {
	dir := p.hooksDir()
	entries, isComplete, err := hostfs.List(dir, mostHookFiles)
	if err != nil {
		return
	}
	for _, hook := range gitconfig.HookNames() {
		if !isComplete || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == hook }) {
			p.warnIfSkipped(dir + "/" + hook)
		}
	}
}

func (p *planner) warnIfSkipped(hook string) {
	place := p.fs.Resolve(hook)
	by, isHidden := covering(p.hidden, place.Path)
	switch grant := p.grantThatShows(place); {
	case !place.IsProgram():
	case isHidden && by.disguise == "":
		p.warn("git will skip your hook %s, which is hidden (%s)", hook, by.origin)
	case isHidden && p.shape.Unmounted:
		p.warn("your hook %s will fail, as it holds a token and this backend can run no copy without it; "+
			"move the token out, or show it with --read %s", hook, printable.ShellWord(place.Path))
	case grant != "":
		// A hook that stands in its own folder may have helpers there. A link could lead anywhere.
		if dir := p.fs.Resolve(path.Dir(hook)).Path; dir == path.Dir(grant) && !p.isTooWide(dir) {
			grant = dir
		}
		p.warn("git will skip your hook %s, which is not in the sandbox; show it with --read %s",
			hook, printable.ShellWord(grant))
	}
}

// grantThatShows returns the path to grant so that a name leads where it does on the host, or "" if it does already.
func (p *planner) grantThatShows(place hostfs.Place) string {
	for _, step := range place.Links {
		if p.lacksLink(step) && !p.shape.Unmounted {
			return step.Path
		}
	}
	if p.isVisible(place.Path) || p.userGit.shown[place.Path] {
		return ""
	}
	return place.Path
}
