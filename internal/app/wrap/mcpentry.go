package wrap

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"
)

// literal is a string in a config file.
type literal struct {
	text       string
	start, end int
}

type variable struct{ name, value string }

// serverEntry is where an MCP client's config names one server.
type serverEntry struct {
	name string
	// words are the program and its arguments. There are none if the server is not a program, or they are not all strings.
	words []literal
	// isOneList is true for OpenCode's form, which has the program among the arguments.
	isOneList bool
	// args is the inside of the brackets, and has no start if there are none.
	args literal
	// newArgs opens such a list at newArgsAt. It is spelled as people don't, so that it is known again and can be taken out.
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
			if at := append(slices.Clip(list), name); !slices.Equal(at, lists[3]) || d.at("mcp", "servers", "command") != nil {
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
	command, args := d.at(field("command")...), d.at(field("args")...)
	if command == nil {
		return e
	}
	values := []hujson.Value{*command}
	if e.newArgsAt = len(d.mark) + command.EndOffset; command.Value.Kind() == '[' {
		values, args, e.isOneList = nil, command, true
	}
	if args != nil {
		list, isList := args.Value.(*hujson.Array)
		if !isList {
			return e
		}
		values, e.args = append(values, list.Elements...), literal{start: len(d.mark) + args.StartOffset + 1, end: len(d.mark) + args.EndOffset - 1}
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
	r := tomlReader{text: text, shift: len(text) - len(body), found: map[string]*serverEntry{}, commands: map[string]literal{}}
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
	shift    int
	found    map[string]*serverEntry
	commands map[string]literal
}

func (r tomlReader) literal(node *unstable.Node) literal {
	start := r.shift + int(node.Raw.Offset)
	return literal{string(node.Data), start, start + int(node.Raw.Length)}
}

func (r tomlReader) member(table []string, node *unstable.Node, isInline bool) {
	keys, value, whole := slices.Concat(table, keysOf(node)), node.Value(), r.literal(node)
	for members := value.Children(); value.Kind == unstable.InlineTable && members.Next(); {
		r.member(keys, members.Node(), true)
	}
	if len(keys) < 3 || keys[0] != "mcp_servers" {
		return
	} else if r.found[keys[1]] == nil {
		r.found[keys[1]] = &serverEntry{name: keys[1]}
	}
	var lastKey literal
	for key := node.Key(); key.Next(); {
		lastKey = r.literal(key.Node())
	}
	switch e := r.found[keys[1]]; {
	case keys[2] == "env" && len(keys) == 4:
		e.env = append(e.env, variable{keys[3], string(value.Data)})
	case keys[2] == "env_vars":
		for names := value.Children(); names.Next(); {
			if names.Node().Kind == unstable.String {
				e.env = append(e.env, variable{name: string(names.Node().Data)})
			}
		}
	case keys[2] == "command" && len(keys) == 3 && value.Kind == unstable.String:
		r.commands[e.name], e.newArgsAt = r.literal(value), whole.end
		separator := ", "
		if rest, _, _ := strings.Cut(r.text[whole.end:], "\n"); !isInline {
			separator, e.newArgsAt = "\n", whole.end+len(strings.TrimSuffix(rest, "\r"))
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
			if e.words = append(e.words, r.literal(items.Node())); items.Node().Kind != unstable.String {
				e.args.start = -1
			}
		}
	}
}
