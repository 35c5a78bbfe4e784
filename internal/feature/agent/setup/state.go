package setup

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// State describes a JSON file that the agent rewrites all the time, and that has settings beside its logins and
// histories. The home has a file of its own there. In the name of a setting, {workspace} is one key.
type State struct {
	File string `toml:"file"`
	// Keys has the settings that are made the same as the user's before each start.
	Keys []string `toml:"keys"`
	// Servers has the tables of MCP servers, the strongest last.
	Servers []string `toml:"servers"`
	// Args hand those to the agent as {servers}, so that no command can change them.
	Args []string `toml:"args"`
}

// stateValue is one setting of the state file in the home.
type stateValue struct {
	keys  []string
	value *node
	// isServers means that no other project may have the setting either.
	isServers bool
}

// keptKey is where the home's state file keeps the values that the user's have replaced.
const keptKey = "replacedByCordon"

// errNoTable is for a state file that does not have the shape of one.
var errNoTable = errors.New("it is not a valid JSON object")

// rawTable parses only what is asked for, as a state file can have megabytes of other things.
type rawTable struct {
	members map[string]json.RawMessage
	opened  map[string]*rawTable
}

func openTable(data []byte) (*rawTable, error) {
	t := &rawTable{opened: map[string]*rawTable{}}
	if len(data) > 0 && json.Unmarshal(data, &t.members) != nil {
		return t, errNoTable
	}
	return t, nil
}

// find returns nil for a setting that is absent.
func (t *rawTable) find(keys []string) *node {
	raw := t.members[keys[0]]
	if raw == nil {
		return nil
	}
	if len(keys) == 1 {
		n, _ := parse(".json", raw) // it has been checked
		return n
	}
	if t.opened[keys[0]] == nil {
		t.opened[keys[0]], _ = openTable(raw) // what is no table has no members
	}
	return t.opened[keys[0]].find(keys[1:])
}

func parseState(data []byte) (*rawTable, error) {
	table, err := openTable(data)
	if text := hostfs.PlainText(string(data)); err != nil && strings.TrimSpace(text) == "" {
		return openTable(nil)
	} else if err != nil {
		if data, err = hujson.Standardize([]byte(text + "\n")); err != nil {
			return nil, errNoTable
		}
		return openTable(data)
	}
	return table, nil
}

func keysOf(setting, workspace string) []string {
	keys := strings.Split(setting, ".")
	if i := slices.Index(keys, "{workspace}"); i >= 0 {
		keys[i] = workspace
	}
	return keys
}

func (g *gatherer) readState() error {
	const largest = 64 << 20
	state := g.profile.State
	if state.File == "" {
		return nil
	}
	s := spot{strings.TrimPrefix(state.File, "~/"), g.OnHost(state.File)}
	var data []byte
	var err error
	if g.fs.Exists(s.onHost) {
		data, err = g.readSettings(s, largest)
	}
	var table *rawTable
	if err == nil {
		table, err = parseState(data)
	}
	if err != nil {
		return g.unreadable(s, err)
	}
	u := user{title: g.short(s.onHost), file: s}
	project := g.mainCheckout()
	for _, setting := range state.Keys {
		keys := keysOf(setting, project)
		value := table.find(keys)
		if value != nil {
			value.name = keys[len(keys)-1]
			g.noteDisabled(value)
			g.visit(u, value)
		}
		g.state = append(g.state, stateValue{keys: keys, value: value})
	}
	g.readServers(u, table, project)
	return nil
}

// readServers puts the servers in the home's state file, for the agent's own subcommands, and in the arguments.
func (g *gatherer) readServers(u user, table *rawTable, project string) {
	active := &node{isTable: true}
	for _, setting := range g.profile.State.Servers {
		keys := keysOf(setting, project)
		servers := table.find(keys)
		if len(servers.all()) == 0 {
			servers = nil
		} else {
			g.visitServers(u, servers)
		}
		for _, server := range servers.all() {
			if !slices.Contains(g.disabled, server.name) {
				active.set(server.name, new(*server))
			}
		}
		g.state = append(g.state, stateValue{keys, servers, true})
	}
	if len(active.children) > 0 {
		file := &node{isTable: true}
		file.set("mcpServers", active)
		g.Servers = []string{file.line()}
		g.Args = append(g.Args, g.profile.State.Args...)
	}
}

func (g *gatherer) noteDisabled(setting *node) {
	if setting.name == "disabledMcpServers" {
		for _, name := range setting.texts() {
			g.disabled = append(g.disabled, name.text())
		}
	}
}

// ChangesState reports whether UpdateState has anything to do.
func (r *Result) ChangesState() bool { return len(r.state) > 0 }

// UpdateState gives the state file in the agent's home the user's settings. The first value of its own that the file
// had for each stays in it, under another key.
func (r *Result) UpdateState(content map[string]any) {
	kept := tableAt(content, []string{keptKey})
	for _, setting := range r.state {
		last := len(setting.keys) - 1
		parent := tableAt(content, setting.keys[:last])
		name := strings.Join(setting.keys, ".")
		if _, isKept := kept[name]; !isKept {
			kept[name] = parent[setting.keys[last]]
		}
		delete(parent, setting.keys[last])
		if setting.isServers && last > 0 {
			// The agent may know the project by another folder, such as a repository that a command has made.
			for _, project := range tableAt(content, setting.keys[:last-1]) {
				settings, _ := project.(map[string]any)
				delete(settings, setting.keys[last])
			}
		}
		if setting.value != nil {
			parent[setting.keys[last]] = setting.value.plain()
		}
	}
}

// tableAt first makes the table, if there is none.
func tableAt(table map[string]any, keys []string) map[string]any {
	for _, key := range keys {
		inner, isTable := table[key].(map[string]any)
		if !isTable {
			inner = map[string]any{}
			table[key] = inner
		}
		table = inner
	}
	return table
}
