package wrap

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/secret"
)

// MCPClients are the clients whose config has a known place.
var MCPClients = []string{"claude", "claude-desktop", "codex", "cursor", "gemini", "opencode", "vscode"}

// MCPConfig is an MCP client's list of servers. Each change can be taken back from the file alone, so Cordon keeps no
// backup, which would be a copy of the file's secrets.
type MCPConfig struct {
	File string
	in   *Install
}

// OpenMCP takes one of MCPClients, or a file.
func OpenMCP(client string) (*MCPConfig, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return nil, err
	}
	in, err := Open(host, client)
	if err != nil {
		return nil, err
	}
	isKnown := slices.Contains(MCPClients, client)
	file := host.Abs(client)
	if isKnown {
		file = in.clientFile()
	}
	place := hostfs.Resolve(file)
	switch {
	case !place.Exists && isKnown:
		return nil, fmt.Errorf("there is no %s; add a server in %s first, or give its config file",
			path.Clean(file), client)
	case !place.Exists:
		return nil, fmt.Errorf("there is no %s; give a client's config file, or one of %s",
			path.Clean(file), strings.Join(MCPClients, ", "))
	}
	if link := plantedLink(host, place); link != "" && !isKnown {
		return nil, fmt.Errorf("%s is a link in a workspace; name %s itself if that is meant", link, place.Path)
	}
	return &MCPConfig{path.Clean(file), in}, nil
}

// clientFile returns where one of MCPClients lists its servers.
func (in *Install) clientFile() string {
	host := in.Host
	applications := host.XDG("CONFIG", "")
	if runtime.GOOS == "darwin" {
		applications = host.Home + "/Library/Application Support"
	}
	if in.Agent == "opencode" && hostfs.Resolve(in.home()+"/opencode.jsonc").Exists {
		return in.home() + "/opencode.jsonc"
	}
	return map[string]string{
		"claude":         cmp.Or(host.PathVariable("CLAUDE_CONFIG_DIR", ""), host.Home) + "/.claude.json",
		"claude-desktop": applications + "/Claude/claude_desktop_config.json",
		"codex":          in.home() + "/config.toml",
		"cursor":         host.Home + "/.cursor/mcp.json",
		"gemini":         host.Home + "/.gemini/settings.json",
		"opencode":       in.home() + "/opencode.json",
		"vscode":         applications + "/Code/User/mcp.json",
	}[in.Agent]
}

// splice puts text in place of a range of a file's bytes.
type splice struct {
	text       string
	start, end int
}

// entryEditor returns the changes to one server's entry in a file's text, and a line that tells the user of them.
type entryEditor func(text string, e serverEntry) ([]splice, string)

// rewrite returns a line for each server. If the file cannot be understood, it is left alone.
func (m *MCPConfig) rewrite(each entryEditor) (lines []string, err error) {
	unlock, err := hostfs.Lock(path.Join(hostfs.Resolve(m.in.Host.StateDir()).Path, installsDir))
	if err != nil {
		return nil, err
	}
	defer unlock()
	data, err := hostfs.ReadFile(m.File, 16*maxSettings)
	if err != nil {
		return nil, err
	}
	text, lines, err := spliceEntries(string(data), strings.EqualFold(path.Ext(m.File), ".toml"), each)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; mend it, and try again", m.File, err)
	}
	if len(lines) == 0 {
		return []string{"it lists no MCP server"}, nil
	}
	if text == string(data) {
		return lines, nil
	}
	return lines, replace(m.File, text, 0o600)
}

func spliceEntries(text string, isTOML bool, each entryEditor) (_ string, lines []string, err error) {
	parse := jsonEntries
	if isTOML {
		parse = tomlEntries
	}
	entries, err := parse(text)
	if err != nil {
		return "", nil, err
	}
	var splices []splice
	for _, e := range entries {
		some, line := each(text, e)
		splices = append(splices, some...)
		lines = append(lines, e.name+": "+line)
	}
	slices.SortFunc(splices, func(a, b splice) int { return b.start - a.start })
	for _, s := range splices {
		text = text[:s.start] + s.text + text[s.end:]
	}
	if after, err := parse(text); err != nil || len(after) != len(entries) {
		return "", nil, errors.New("it is written in a way that cannot be changed safely")
	}
	return text, lines, nil
}

// isCordons reports whether the entry runs `cordon mcp` with a verb.
func (e serverEntry) isCordons(verb string) bool {
	return len(e.words) > 2 && strings.HasPrefix(path.Base(e.words[0].text), "cordon") &&
		e.words[1].text == "mcp" && e.words[2].text == verb
}

// Wrap has each stdio server start through `cordon mcp wrap`. It returns the lines to show.
func (m *MCPConfig) Wrap() (lines []string, err error) {
	program, err := m.in.program()
	if err != nil {
		return nil, err
	}
	lines, err = m.rewrite(func(text string, e serverEntry) ([]splice, string) { return m.wrapEntry(text, e, program) })
	advice := "A wrapped server has no network until you allow it in " + settings.UserFile(m.in.Host) +
		". Start the client anew."
	return append(lines, advice), err
}

// credentials returns the credentials that the user's config knows for a server.
func (m *MCPConfig) credentials(server string) []policy.Credential {
	c, err := settings.Load(m.in.Host, config.Sources{Workspace: "/", MCP: server})
	if err != nil {
		return policy.BuiltInCredentials()
	}
	return c.Policy.KnownCredentials()
}

// wrapEntry is the entryEditor of Wrap. program is the path of Cordon.
func (m *MCPConfig) wrapEntry(text string, e serverEntry, program string) ([]splice, string) {
	if len(e.words) == 0 {
		return nil, "left alone, as it is not started by a plain command"
	}
	if e.isCordons("wrap") || e.isCordons("serve") {
		named := e.words[0].text
		if named == "cordon" || (path.IsAbs(named) && hostfs.Resolve(named).Path == hostfs.Resolve(program).Path) {
			return nil, "already runs through Cordon"
		}
		return nil, "NOT wrapped: it runs " + named +
			", which is not this Cordon; if that was one, uninstall and install again"
	}
	name := sectionName(e.name)
	if i := slices.IndexFunc(e.env, variable.movesConfig); i >= 0 {
		return nil, fmt.Sprintf("NOT wrapped: it sets %s, which would move Cordon's own config; "+
			"move that to [mcp.%s.env.set], and install again", e.env[i].name, name)
	}
	flags, notes := variableFlags(name, e.env, m.credentials(name))
	args := slices.Concat([]string{"mcp", "wrap", "--name", name}, flags, []string{"--"})
	lines := slices.Concat([]string{"wrapped, under [mcp." + name + "]"}, notes, e.missingGrants(name))
	return e.wrapped(text, program, args), strings.Join(lines, "\n  ")
}

// missingGrants returns a note for each thing that the server seems to need and will not have in a sandbox.
func (e serverEntry) missingGrants(section string) (notes []string) {
	for _, word := range e.words {
		isSystem := paths.Within(word.text, "/usr") || paths.Within(word.text, "/bin")
		if path.IsAbs(word.text) && !isSystem && hostfs.Resolve(word.text).Exists {
			const note = "it names %s; if that is outside its workspace, grant it under [mcp.%s.filesystem]"
			notes = append(notes, fmt.Sprintf(note, word.text, section))
		}
	}
	if slices.Contains([]string{"npx", "pnpx", "bunx", "uvx", "pipx"}, path.Base(e.words[0].text)) {
		notes = append(notes, fmt.Sprintf(`it fetches itself; allow "@npm" or "@pypi" under [mcp.%s.network]`, section))
	}
	return notes
}

func (v variable) movesConfig() bool {
	return slices.Contains([]string{"HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"}, v.name)
}

func (v variable) isSecret() bool {
	address, err := url.Parse(v.value)
	hasPassword := err == nil && strings.Contains(address.User.String(), ":")
	return secret.NamesSecret(v.name) || len(secret.Leaks(v.value)) > 0 || hasPassword
}

// sectionName turns a server's name into a valid NAME for [mcp.NAME].
func sectionName(name string) string {
	name = strings.Map(func(r rune) rune {
		if config.CheckName("", string(r)) != nil || r > 'z' {
			return '-'
		}
		return r
	}, name)
	return cmp.Or(name[:min(len(name), 64)], "-")
}

// variableFlags passes on what the client sets for a server, but never a secret's real value.
func variableFlags(server string, variables []variable, credentials []policy.Credential) (flags, notes []string) {
	used := map[string]bool{}
	for _, v := range variables {
		name := v.name
		i := slices.IndexFunc(credentials, func(c policy.Credential) bool { return slices.Contains(c.Env, name) })
		switch {
		case i >= 0:
			used[credentials[i].Name] = true
			notes = append(notes, name+" is now a placeholder")
		case v.isSecret():
			notes = append(notes, fmt.Sprintf("%s is held back; give it a placeholder with env, hosts and "+
				"always = true under [mcp.%s.credentials.NAME], or pass it under [mcp.%[2]s.env]", name, server))
		default:
			flags = append(flags, "--env", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(used)) {
		flags = append(flags, "--credential", name)
	}
	return flags, notes
}

// wrapped returns the changes that put program and its flags before the entry's own command.
func (e serverEntry) wrapped(text, program string, flags []string) []splice {
	var quoted string
	for _, flag := range flags {
		quoted += compactJSON(flag) + ", "
	}
	command := e.words[0]
	if e.isOneList {
		return []splice{{compactJSON(program) + ", " + quoted, command.start, command.start}}
	}
	quoted += text[command.start:command.end]
	args := splice{quoted, e.args.start, e.args.start}
	if len(e.words) > 1 {
		args = splice{quoted + ", ", e.words[1].start, e.words[1].start}
	} else if e.args.start == 0 {
		args = splice{e.newArgs + quoted + "]", e.newArgsAt, e.newArgsAt}
	}
	return []splice{{compactJSON(program), command.start, command.end}, args}
}

// Unwrap takes back what Wrap did, even after the client has written the file anew.
func (m *MCPConfig) Unwrap() (lines []string, err error) { return m.rewrite(unwrapped) }

// unwrapped is the entryEditor of Unwrap.
func unwrapped(text string, e serverEntry) ([]splice, string) {
	own := slices.IndexFunc(e.words, func(word literal) bool { return word.text == "--" }) + 1
	if !e.isCordons("wrap") || own == 0 || own == len(e.words) {
		return nil, "is not wrapped"
	}
	const line = "runs with no sandbox again"
	command := e.words[own]
	if e.isOneList {
		return []splice{{"", e.words[0].start, command.start}}, line
	}
	args := splice{"", e.words[1].start, command.end}
	switch {
	case own+1 < len(e.words):
		args.end = e.words[own+1].start
	case text[min(e.newArgsAt, args.start):args.start] == e.newArgs:
		args.start = e.newArgsAt
		args.end = e.args.end + 1
	case strings.HasPrefix(strings.TrimSpace(text[command.end:]), ","):
		args.end = e.args.end
	}
	return []splice{{text[command.start:command.end], e.words[0].start, e.words[0].end}, args}, line
}
