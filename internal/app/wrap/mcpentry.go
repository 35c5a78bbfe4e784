package wrap

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"
)

// literal is a string in a config file, with the offsets at which it is written.
type literal struct {
	text       string
	start, end int
}

type variable struct{ name, value string }

// serverEntry is where an MCP client's config names one server.
type serverEntry struct {
	name string
	// words are the program and its arguments. It is empty if the server is no program, or a word is no string.
	words []literal
	// isOneList is true for OpenCode's form, which has the program among the arguments.
	isOneList bool
	// args is the range inside the brackets of the arguments. Its start is 0 if there is no such list.
	args literal
	// newArgs is the text that opens a new list of arguments at newArgsAt. Its spacing is unusual on purpose, so that
	// Unwrap can recognise it and take it out.
	newArgs   string
	newArgsAt int
	env       []variable
}

func jsonEntries(text string) (entries []serverEntry, err error) {
	d, err := parseDocument(text)
	if err != nil {
		return nil, err
	}
	lists := [][]string{{"mcpServers"}, {"servers"}, {"mcp"}, {"mcp", "servers"}}
	for _, project := range d.names("projects") {
		lists = append(lists, []string{"projects", project, "mcpServers"})
	}
	for _, list := range lists {
		for _, name := range d.names(list...) {
			at := append(slices.Clip(list), name)
			// mcp.servers is itself a list, unless it is a server that is named "servers".
			if !slices.Equal(at, []string{"mcp", "servers"}) || d.at("mcp", "servers", "command") != nil {
				entries = append(entries, d.serverEntry(at))
			}
		}
	}
	return entries, nil
}

func (d *document) names(keys ...string) []string {
	members, _ := d.get(keys...).(object)
	return slices.Sorted(maps.Keys(members))
}

func (d *document) serverEntry(at []string) serverEntry {
	field := func(name string) []string { return append(slices.Clip(at), name) }
	e := serverEntry{name: at[len(at)-1], newArgs: `, "args":[`}
	for _, table := range []string{"env", "environment"} {
		for _, name := range d.names(field(table)...) {
			value, _ := d.get(append(field(table), name)...).(string)
			e.env = append(e.env, variable{name, value})
		}
	}
	command := d.at(field("command")...)
	args := d.at(field("args")...)
	if command == nil {
		return e
	}
	values := []hujson.Value{*command}
	e.newArgsAt = len(d.mark) + command.EndOffset
	if command.Value.Kind() == '[' {
		values = nil
		args = command
		e.isOneList = true
	}
	if args != nil {
		list, isList := args.Value.(*hujson.Array)
		if !isList {
			return e
		}
		values = append(values, list.Elements...)
		e.args = literal{start: len(d.mark) + args.StartOffset + 1, end: len(d.mark) + args.EndOffset - 1}
	}
	for _, value := range values {
		text, isString := decode(&value).(string)
		if !isString {
			return serverEntry{name: e.name}
		}
		e.words = append(e.words, literal{text, len(d.mark) + value.StartOffset, len(d.mark) + value.EndOffset})
	}
	return e
}

// tomlEntries reads Codex's form.
func tomlEntries(text string) (entries []serverEntry, err error) {
	if _, err := parseTOML(text); err != nil {
		return nil, err
	}
	body := strings.TrimPrefix(text, "\ufeff")
	r := tomlReader{
		text: text, shift: len(text) - len(body), found: map[string]*serverEntry{}, commands: map[string]literal{},
	}
	var parser unstable.Parser
	var table []string
	for parser.Reset([]byte(body)); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			r.member(table, node, false)
		} else {
			table = keysOf(node)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.found)) {
		e := r.found[name]
		if command, isProgram := r.commands[name]; isProgram && e.args.start >= 0 {
			e.words = append([]literal{command}, e.words...)
		} else {
			e.words = nil
		}
		entries = append(entries, *e)
	}
	return entries, parser.Error()
}

func keysOf(node *unstable.Node) (keys []string) {
	for key := node.Key(); key.Next(); {
		keys = append(keys, string(key.Node().Data))
	}
	return keys
}

type tomlReader struct {
	text     string
	shift    int // the length of the byte order mark, which the parser does not see
	found    map[string]*serverEntry
	commands map[string]literal
}

func (r tomlReader) literal(node *unstable.Node) literal {
	start := r.shift + int(node.Raw.Offset)
	return literal{string(node.Data), start, start + int(node.Raw.Length)}
}

// member reads one key and its value, in a table or in an inline table.
func (r tomlReader) member(table []string, node *unstable.Node, isInline bool) {
	keys := slices.Concat(table, keysOf(node))
	value := node.Value()
	whole := r.literal(node)
	for members := value.Children(); value.Kind == unstable.InlineTable && members.Next(); {
		r.member(keys, members.Node(), true)
	}
	if len(keys) < 3 || keys[0] != "mcp_servers" {
		return
	}
	if r.found[keys[1]] == nil {
		r.found[keys[1]] = &serverEntry{name: keys[1]}
	}
	var lastKey literal
	for key := node.Key(); key.Next(); {
		lastKey = r.literal(key.Node())
	}
	e := r.found[keys[1]]
	switch {
	case keys[2] == "env" && len(keys) == 4:
		e.env = append(e.env, variable{keys[3], string(value.Data)})
	case keys[2] == "env_vars":
		for names := value.Children(); names.Next(); {
			if names.Node().Kind == unstable.String {
				e.env = append(e.env, variable{name: string(names.Node().Data)})
			}
		}
	case keys[2] == "command" && len(keys) == 3 && value.Kind == unstable.String:
		r.commands[e.name] = r.literal(value)
		e.newArgsAt = whole.end
		separator := ", "
		if !isInline {
			rest, _, _ := strings.Cut(r.text[whole.end:], "\n")
			separator = "\n"
			e.newArgsAt = whole.end + len(strings.TrimSuffix(rest, "\r"))
			if strings.Contains(r.text, "\r\n") {
				separator = "\r\n"
			}
		}
		e.newArgs = fmt.Sprintf("%s%sargs =[", separator, r.text[whole.start:lastKey.start])
	case keys[2] == "args" && (len(keys) > 3 || value.Kind != unstable.Array):
		e.args.start = -1
	case keys[2] == "args":
		e.args = literal{start: lastKey.end + strings.Index(r.text[lastKey.end:], "[") + 1, end: whole.end - 1}
		for items := value.Children(); items.Next(); {
			e.words = append(e.words, r.literal(items.Node()))
			if items.Node().Kind != unstable.String {
				e.args.start = -1
			}
		}
	}
}
