package setup

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Agents agree on these names, so no profile has to give them.
const (
	serverTables = "mcpServers mcp_servers mcp servers lspServers"
	envTables    = "env environment"
	headerTables = "headers http_headers customHeaders"
	commandKeys  = "command bash notify"
	// deniedServers name the servers that the agent is not to use.
	deniedServers = "mcp.excluded.* deniedMcpServers.*.serverName disabledMcpServers.*"
	// ruleKeys hold rules that restrict. No guess at a token may change one.
	ruleKeys = "deny ask permission exclude excludeTools disabled_tools disallowedTools"
)

// visitSettings makes a settings file fit for the sandbox, and carries what it names.
func (g *gatherer) visitSettings(s spot, root *node) {
	g.noteOverridden(root)
	for _, setting := range g.profile.Drop {
		root.remove(strings.Split(setting, "."))
	}
	for _, variable := range root.get("env").all() {
		g.noteVariable(s, variable.name, variable.text())
	}
	for setting := range strings.FieldsSeq(deniedServers) {
		for _, server := range root.find(strings.Split(setting, ".")) {
			g.disabled = append(g.disabled, server.text())
		}
	}
	for _, plugin := range root.get("enabledPlugins", "plugins").all() {
		if plugin.is(true) || (plugin.isTable && !plugin.get("enabled").is(false)) {
			g.enabled = append(g.enabled, plugin.name)
		}
	}
	for _, setting := range g.profile.Follow {
		for _, found := range root.find(strings.Split(setting, ".")) {
			for _, named := range found.texts() {
				g.follow(s, named.text())
			}
		}
	}
	g.visit(user{title: g.short(s.onHost), file: s}, root)
	g.renameTrusted(s, root)
}

// noteOverridden names the user's settings that will have no effect. Their status line is not one: Cordon's gives way.
func (g *gatherer) noteOverridden(root *node) {
	g.HasStatusLine = g.HasStatusLine || root.get("statusLine") != nil || root.get("ui").get("statusLine") != nil
	for _, entry := range g.profile.Overridden {
		setting, glob, _ := strings.Cut(entry, "=")
		for _, found := range root.find(strings.Split(setting, ".")) {
			if fits(glob, strings.Trim(found.line(), `"`)) {
				g.leaveOut("your setting "+setting, "Cordon's policy takes its place")
			}
		}
	}
}

// carryVariables passes the variables that name more of the set-up, or that hold settings.
func (g *gatherer) carryVariables() error {
	for _, name := range g.profile.Variables {
		value := strings.TrimSpace(g.Getenv(name))
		by := spot{onHost: "/$" + name}
		switch {
		case value == "":
		case value[0] == '{':
			root, err := parse(".json", []byte(value))
			if err != nil {
				return fmt.Errorf("%s: %w, so the agent would lack your rules; mend or unset it", name, err)
			}
			g.visitSettings(by, root)
			g.Env[name] = root.line()
		default:
			s := g.named(by, value)
			if !path.IsAbs(value) {
				s = g.spotAt(path.Join(g.Config.Host.Dir, value))
			}
			if err := g.carryElsewhere(s); err != nil {
				return err
			}
			g.Env[name] = s.onHost
		}
	}
	return nil
}

// carryElsewhere carries a file of settings, or a folder with some at its top, to be found by its path on the host.
func (g *gatherer) carryElsewhere(s spot) error {
	place := g.fs.Resolve(s.onHost)
	if !place.Exists || g.Config.IsWritable(place.Path) && len(place.Links) == 0 {
		return nil
	}
	if !place.Mode.IsDir() {
		return g.carryNamedSettings(s)
	}
	if !g.carryFolder(s) {
		return nil
	}
	g.searchFolder(s)
	for _, name := range g.matching(s.onHost, "*") {
		if isSettings(name) && !strings.HasPrefix(name, "package") {
			if err := g.carrySettings(spot{onHost: s.onHost + "/" + name}); err != nil {
				return err
			}
		}
	}
	return nil
}

// follow carries what a setting names, if that is a path or a glob that leads to something.
func (g *gatherer) follow(by spot, text string) {
	s := g.named(by, strings.TrimPrefix(text, "file://"))
	if !strings.ContainsAny(text, "*?") {
		g.carryNamed(by, s)
		return
	}
	matches, _ := filepath.Glob(s.onHost) // a bad glob matches nothing
	for _, match := range matches {
		g.carryNamed(by, g.spotAt(match))
	}
}

// renameTrusted mends Codex's approvals of hooks. Each has the path of the hook's file in its key, and a hook that has
// none is skipped in silence.
func (g *gatherer) renameTrusted(s spot, root *node) {
	approvals := root.get("hooks").get("state")
	for _, approval := range slices.Clone(approvals.all()) {
		for _, dir := range []string{path.Dir(s.onHost), g.fs.Resolve(path.Dir(s.onHost)).Path} {
			rest, isOwn := strings.CutPrefix(approval.name, dir+"/")
			if !isOwn {
				continue
			}
			for _, home := range []string{g.Config.Host.Home, g.home, link.OwnDir + "/home", g.KeptHome} {
				approvals.set(path.Join(home, path.Dir(s.name))+"/"+rest, new(*approval))
			}
		}
	}
}

func (g *gatherer) visit(u user, n *node) {
	switch name := n.name; {
	case n.isTable && wordlist.Has(serverTables, name):
		g.visitServers(u, n)
	case n.get("type").text() == "http" && n.get("url") != nil:
		g.visitServer(user{title: "a hook in " + u.title, file: u.file, isIdle: u.isIdle}, n)
	case n.isTable && wordlist.Has(envTables, name):
		g.visitEnv(u, n)
	case n.isTable && wordlist.Has(headerTables, name):
		u.isIdle = true // they are a provider's, and the chosen one's are known by now
		g.visitEnv(u, n)
	case wordlist.Has(ruleKeys, name):
		g.spellOutHome(n)
		for _, rule := range n.texts() {
			if len(secret.Leaks(rule.text())) > 0 {
				rule.value = g.scrub(user{isIdle: true}, rule.text())
			}
		}
	case wordlist.Has(commandKeys, name) && !n.isTable:
		g.visitCommand(u, n)
	case n.text() != "":
		g.visitText(u, n)
	default:
		u.isIdle = u.isIdle || name == "allow"
		for _, child := range n.children {
			g.visit(u, child)
		}
	}
}

func (g *gatherer) visitText(u user, n *node) {
	text := g.Shown(n.text())
	switch isReference := strings.HasPrefix(text, "{file:") && secret.NamesSecret(n.name); {
	case text != n.text():
		n.value = withoutOthers(n.name, n.text(), text)
	case isReference:
		n.value = g.knownOrDead(g.readToken(u, strings.TrimSuffix(text[len("{file:"):], "}")))
	case isSecretSetting(n.name, text):
		n.value = secret.PlaceholderLike(text) // it is the key of a provider that is not in use
	default:
		n.value = g.scrub(u, text)
		g.carryReferenced(u, n)
	}
}

// knownOrDead returns the placeholder that the launch has for a key, or else one that opens nothing.
func (g *gatherer) knownOrDead(value string) string {
	if shown := g.Shown(value); shown != value {
		return shown
	}
	return secret.PlaceholderLike(value)
}

// visitEnv hides the tokens in a table of variables that is the agent's own.
func (g *gatherer) visitEnv(u user, table *node) {
	dropNetworkVariables(table)
	for _, variable := range table.children {
		text := variable.text()
		switch shown := g.Shown(text); {
		case text == "":
			g.visit(u, variable)
		case shown != text:
			variable.value = withoutOthers(variable.name, text, shown)
		case strings.HasPrefix(text, "{file:"):
			variable.value = g.knownOrDead(g.readToken(u, strings.TrimSuffix(text[len("{file:"):], "}")))
		default:
			variable.value = g.hide(u, slot{name: variable.name}, text, secretsInVariable(variable.name, text))
		}
	}
}

// dropNetworkVariables leaves the sandbox's own proxy and root certificates in force, as no other would work.
func dropNetworkVariables(table *node) {
	table.children = slices.DeleteFunc(table.children, func(variable *node) bool {
		return wordlist.Has(networkVariables, strings.ToUpper(variable.name))
	})
}

// visitCommand takes a hook's command, as a line for the shell or as a list of words.
func (g *gatherer) visitCommand(u user, n *node) {
	var words []string
	for _, word := range n.texts() {
		word.value = g.withoutMoves(word.text())
		words = append(words, word.text())
	}
	if !n.isList {
		words = shellWords(n.text())
	}
	u.host = onlyHost(words)
	g.carryScripts(u, words, false)
	for _, word := range n.texts() {
		g.passTokens(u, word.text())
		word.value = g.scrub(u, word.text())
	}
}

// readPlugins goes through the files in which the enabled plugins define servers and hooks.
func (g *gatherer) readPlugins() {
	for _, pattern := range g.profile.Plugins {
		patterns := []string{pattern}
		if strings.Contains(pattern, "{plugin}") {
			patterns = nil
			for _, id := range g.enabled {
				plugin, market, _ := strings.Cut(id, "@")
				filler := strings.NewReplacer("{plugin}", plugin, "{market}", market)
				patterns = append(patterns, filler.Replace(pattern))
			}
		}
		for _, pattern := range patterns {
			for _, s := range g.expand(pattern) {
				g.readPlugin(s)
			}
		}
	}
}

func (g *gatherer) readPlugin(s spot) {
	place := g.fs.Resolve(s.onHost)
	if !place.Exists || g.seen[place.Path] || !g.isShown(place.Path) || g.Config.IsWritable(place.Path) {
		return
	}
	g.seen[place.Path] = true
	if _, isDenied := g.denial(g.Config.Policy, place); isDenied {
		return
	}
	data, err := read(place, largestText)
	var root *node
	if err == nil {
		root, err = parse(s.onHost, data)
	}
	if err != nil {
		g.leaveOut(g.short(s.onHost), err.Error())
		return
	}
	before := root.encode(s.onHost)
	u := user{title: g.short(s.onHost), file: s}
	if strings.HasSuffix(s.onHost, "mcp.json") && root.get("mcpServers") == nil {
		g.visitServers(u, root)
	} else {
		g.visit(u, root)
	}
	// The search for credential files would mask one of those even if it holds none, such as for a pinned commit.
	isSearched := paths.CredentialFormat(place.Path) != paths.NoFormat
	if after := root.encode(s.onHost); after != before || isSearched && mayBeMasked(place, data) {
		g.Masks[place.Path] = after
	}
}

func mayBeMasked(place hostfs.Place, data []byte) bool {
	_, hidden := disguise.File(paths.CredentialFormat(place.Path), data, nil)
	return len(hidden) > 0
}
