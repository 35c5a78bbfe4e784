package setup

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// fileTools are those whose rules name a path.
const fileTools = "Read Edit Write ReadFile WriteFile"

// spellOutHome gives each rule on a path in the home a twin with the full path. On a backend with no mounts, ~ is the
// private home, which does not hold the workspace. A rule on ~/project/secret would match nothing there.
func (g *gatherer) spellOutHome(rules *node) {
	var all []*node
	for _, rule := range rules.children {
		all = append(all, rule)
		if rule.text() == "" {
			g.spellOutHome(rule)
		} else if twin := g.twinOf(rule); twin != nil && (twin.name == "" || rules.get(twin.name) == nil) {
			all = append(all, twin)
		}
	}
	rules.children = all
}

// twinOf returns nil for a rule that names no path in the home.
func (g *gatherer) twinOf(rule *node) *node {
	// OpenCode has the path as a key.
	for _, home := range []string{"~/", "$HOME/"} {
		if rest, isInHome := strings.CutPrefix(rule.name, home); isInHome {
			return &node{name: g.home + "/" + rest, value: rule.value}
		}
	}
	// In Claude Code and Qwen Code, a full path starts with two slashes.
	tool, rest, isInHome := strings.Cut(rule.text(), "(~/")
	if isInHome && wordlist.Has(fileTools, tool) {
		return &node{value: tool + "(/" + g.home + "/" + rest}
	}
	return nil
}

// mainCheckout returns the folder by which an agent knows the project, also from a worktree of it.
func (g *gatherer) mainCheckout() string {
	gitDir := gitrepo.GitDir(g.Config.Origin)
	checkout, isLinked := strings.CutSuffix(path.Dir(gitDir), "/.git/worktrees")
	// Unless the two name each other, a download could claim another project's servers.
	if isLinked && gitrepo.WorkTreeOf(gitDir) == g.Config.Origin {
		return checkout
	}
	return g.Config.Origin
}

// carryCheckoutRules takes the rules that the user has for this project alone. The agent looks for them in the main
// checkout, which a run in a worktree lacks; and whether this is one is not known yet. A command may have written that
// file, so only what restricts is taken.
func (g *gatherer) carryCheckoutRules() error {
	for name, into := range g.profile.CheckoutRules {
		checkout := g.mainCheckout()
		s := spot{onHost: path.Join(checkout, name)}
		place := g.fs.Resolve(s.onHost)
		if !place.Exists || !paths.Within(place.Path, checkout) || !slices.Contains(g.profile.Paths, into) ||
			IsHiddenByUser(g.Config, place.Path) {
			continue
		}
		data, err := read(place, largestText/4)
		var root *node
		if err == nil {
			root, err = parse(name, data)
		}
		if err != nil {
			g.leaveOut("the rules in "+g.short(s.onHost), err.Error())
		} else if err := g.Lay(strings.TrimPrefix(into, "~/"), g.restrictions(s, root).line()); err != nil {
			return err
		}
	}
	return nil
}

// restrictions returns the rules that deny or ask, in a form that means the same in any file of settings.
func (g *gatherer) restrictions(s spot, root *node) *node {
	permissions := &node{isTable: true}
	for _, key := range []string{"deny", "ask"} {
		rules := &node{isList: true}
		for _, rule := range root.get("permissions").get(key).texts() {
			text := rule.text()
			// In the user's own settings, one slash would stand for their folder.
			tool, rest, isAnchored := strings.Cut(text, "(/")
			if isAnchored && wordlist.Has(fileTools, tool) && !strings.HasPrefix(rest, "/") {
				text = tool + "(./" + rest
			}
			rules.children = append(rules.children, &node{value: text})
		}
		permissions.set(key, rules)
	}
	g.visit(user{file: s, isIdle: true}, permissions)
	settings := &node{isTable: true}
	settings.set("permissions", permissions)
	return settings
}
