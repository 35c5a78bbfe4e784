package layout

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// A dotfiles manager makes the files in the home links into a repository. If a command can write there, it could change
// what the user's shell runs. To list a home takes too long for every start, and its time changes too often for a
// cache. So a start looks at the usual places, and searches further only if the workspace seems to hold dotfiles.

const (
	// In these two lists, a folder comes right before what it holds. Those that end in * are listed.
	usualInHome = `.bashrc .bash_profile .bash_login .bash_aliases .profile .zshrc .zshenv .zprofile .zlogin .gitconfig
		.vimrc .vim .emacs .emacs.d .tmux.conf .npmrc .claude.json .gemini .cursor .ssh .ssh/config .ssh/rc .claude/*
		.codex/* .agents/* .cargo .cargo/config.toml .hgrc .yarnrc.yml bin/* .local .local/bin/*`
	usualInConfig = `git git/config nvim nvim/init.lua nvim/init.vim nvim/lua fish fish/config.fish fish/conf.d
		fish/functions zsh tmux direnv mise jj jj/config.toml opencode/* systemd autostart`
	// telltales are found in the names of workspaces that hold dotfiles.
	telltales = "dot stow conf rcfiles"
	// dataFolders hold what tools download and build. They are often links to a larger disk, and granted for writing.
	dataFolders = `.cache .local .npm .nvm .yarn .pnpm-store .bun .cargo .rustup .m2 .gradle .ivy2 .conda .pyenv .ccache
		.venv .virtualenvs .vscode-server .var .Trash .git node_modules projects`
	// maxDotfiles bounds the entries of the deeper search.
	maxDotfiles = 10_000
)

// dotfileSearch looks for links from the user's config into writable places.
type dotfileSearch struct {
	*planner
	// linksToHome counts the links on the way to the home itself, which are no dotfiles.
	linksToHome int
	hasFound    bool
}

// addDotfileRules protects what the user's dotfiles link to.
func (p *planner) addDotfileRules() {
	if p.Host.Home == "" {
		return
	}
	s := dotfileSearch{planner: p, linksToHome: len(p.fs.Resolve(p.Host.Home).Links)}
	configs := path.Clean(p.Host.XDG("CONFIG", ""))
	s.checkUsual(p.Host.Home, usualInHome)
	s.checkUsual(path.Dir(configs), path.Base(configs))
	s.checkUsual(configs, usualInConfig)
	name := strings.ToLower(path.Base(p.Workspace))
	for word := range strings.FieldsSeq(telltales) {
		s.hasFound = s.hasFound || strings.Contains(name, word)
	}
	if s.hasFound {
		s.searchBeneath([]string{p.Host.Home, configs, p.Host.Home + "/.local/bin", p.Host.Home + "/bin"})
	}
}

// LinkedDotfiles returns the writable paths that each run with this config protects, as the user's dotfiles link there.
func LinkedDotfiles(c *config.Config) (protected []string) {
	p := newPlanner(c)
	p.grantWritable()
	p.addDotfileRules()
	for _, rule := range p.plan.Rules {
		if rule.Kind == link.Protected {
			protected = append(protected, rule.Path)
		}
	}
	return protected
}

// checkUsual checks a list of names in a folder. Most cost one system call, and those in an absent folder none.
func (s *dotfileSearch) checkUsual(top, names string) {
	isTopLinked := len(s.fs.Resolve(top).Links) > s.linksToHome
	var absent, linked string
	for word := range strings.FieldsSeq(names) {
		rel, isListed := strings.CutSuffix(word, "/*")
		if absent != "" && paths.Within(rel, absent) {
			continue
		}
		name := top + "/" + rel
		kind := hostfs.Lstat(name).Kind()
		switch {
		case kind == 0:
			absent = rel
			continue
		case kind == unix.S_IFLNK:
			linked = rel
			isListed = s.check(name) && isListed
		case isTopLinked || (linked != "" && paths.Within(rel, linked)):
			isListed = s.check(name) && isListed
		}
		if isListed {
			for _, child := range hostfs.LinksIn(name) {
				s.check(name + "/" + child)
			}
		}
	}
}

// searchBeneath checks the links at any depth in the folders, nearest first.
func (s *dotfileSearch) searchBeneath(queue []string) {
	const folderCost = 20
	listed := map[string]bool{}
	for budget := maxDotfiles; len(queue) > 0 && budget > 0; queue = queue[1:] {
		dir := queue[0]
		resolved := s.fs.Resolve(dir).Path
		if listed[resolved] || paths.Within(resolved, s.Workspace) {
			continue
		}
		listed[resolved] = true
		entries, _, _ := hostfs.List(dir, budget)
		budget -= len(entries) + folderCost
		for _, entry := range entries {
			name := dir + "/" + entry.Name()
			if entry.Type()&(fs.ModeDir|fs.ModeSymlink) == 0 || !s.isConfig(dir, entry.Name()) {
				continue
			}
			if entry.IsDir() || s.check(name) {
				queue = append(queue, name)
			}
		}
	}
}

// isConfig reports whether a name in a folder may be, or hold, a tool's config.
func (s *dotfileSearch) isConfig(dir, name string) bool {
	return (dir != s.Host.Home || name[0] == '.') && !isDataFolder(name)
}

func isDataFolder(name string) bool {
	return strings.Contains(dataFolders, name) && slices.Contains(strings.Fields(dataFolders), name)
}

// check protects where a name leads, if a link takes it to a writable place. It reports whether the name is a folder
// that may hold more such links.
func (s *dotfileSearch) check(name string) (mayHoldLinks bool) {
	place := s.fs.Resolve(name)
	if len(place.Links) <= s.linksToHome {
		return place.Mode.IsDir()
	}
	// To protect the whole workspace, a whole folder that was granted, or a cache would stop ordinary work.
	isWhole := paths.Within(s.Workspace, place.Path) || (place.Mode.IsDir() && s.grants[place.Path].writable)
	isWhole = isWhole || isDataFolder(path.Base(name))
	leadsThrough := slices.ContainsFunc(place.Links[1:], func(l hostfs.Link) bool { return s.isWritable(l.Path) })
	if isWhole || (!s.isWritable(place.Path) && !leadsThrough) {
		return place.Mode.IsDir()
	}
	reason := "your " + strings.Replace(name, s.Host.Home+"/", "~/", 1) + " links to it"
	s.keepLinks(hostfs.Place{Links: place.Links[1:]}, reason+"; change it outside the sandbox")
	isKnown := slices.ContainsFunc(s.plan.Rules, func(rule link.Rule) bool {
		return rule.Kind == link.Protected && rule.Glob == "" && paths.Within(place.Path, rule.Path)
	})
	if s.isWritable(place.Path) && !isKnown {
		s.addRule(link.Protected, place.Path, "", reason)
	}
	s.hasFound = true
	return false
}
