package setup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// node is a value in a settings file. A table keeps its order, as of some agents' rules the last that matches wins.
type node struct {
	// name is the node's key in its table.
	name            string
	isTable, isList bool
	children        []*node
	// value is a string, or any other scalar as its format's encoder takes it.
	value any
}

// isSettings reports whether a file is JSON or TOML, by its name.
func isSettings(name string) bool {
	return slices.Contains([]string{".json", ".jsonc", ".toml"}, path.Ext(name))
}

// parse reads TOML, or JSON with comments and trailing commas. An empty file is an empty table.
func parse(name string, data []byte) (*node, error) {
	const mostBrackets = 100_000 // this bounds the stack
	text := hostfs.PlainText(string(data))
	switch {
	case strings.Count(text, "[")+strings.Count(text, "{") > mostBrackets:
		return nil, fmt.Errorf("it has over %d tables and lists", mostBrackets)
	case strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff"):
		return nil, errors.New("it is UTF-16, not UTF-8")
	case strings.TrimSpace(text) == "":
		return &node{isTable: true}, nil
	case path.Ext(name) == ".toml":
		return parseTOML(text)
	}
	value, err := hujson.Parse([]byte(text + "\n")) // it wants a line end after a last comment
	if err != nil {
		// The rest of the message quotes the file, which may be a token.
		position, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return nil, errors.New("it is not valid JSON at " + position)
	}
	return fromJSON(value), nil
}

func parseTOML(text string) (*node, error) {
	table := map[string]any{}
	err := toml.Unmarshal([]byte(text), &table)
	if fault, hasPosition := errors.AsType[*toml.DecodeError](err); hasPosition {
		line, column := fault.Position()
		return nil, fmt.Errorf("it is not valid TOML at line %d, column %d", line, column)
	}
	return fromPlain(table), err
}

func fromJSON(value hujson.Value) *node {
	n := new(node)
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.isTable = true
		for _, member := range v.Members {
			n.set(fromJSON(member.Name).text(), fromJSON(member.Value))
		}
	case *hujson.Array:
		n.isList = true
		for _, element := range v.Elements {
			n.children = append(n.children, fromJSON(element))
		}
	case hujson.Literal:
		n.value = json.RawMessage(v)
		if v.Kind() == '"' {
			n.value = v.String()
		}
	}
	return n
}

func fromPlain(value any) *node {
	n := new(node)
	switch v := value.(type) {
	case map[string]any:
		n.isTable = true
		for _, name := range slices.Sorted(maps.Keys(v)) {
			n.set(name, fromPlain(v[name]))
		}
	case []any:
		n.isList = true
		for _, element := range v {
			n.children = append(n.children, fromPlain(element))
		}
	default:
		n.value = v
	}
	return n
}

// plain is the inverse of fromPlain.
func (n *node) plain() any {
	switch {
	case n.isTable:
		table := map[string]any{}
		for _, child := range n.children {
			table[child.name] = child.plain()
		}
		return table
	case n.isList:
		list := []any{}
		for _, child := range n.children {
			list = append(list, child.plain())
		}
		return list
	}
	return n.value
}

// encode writes the format that a file of that name has. Comments are gone, and with them any old token in one.
func (n *node) encode(name string) string {
	if path.Ext(name) == ".toml" {
		data, _ := toml.Marshal(n.plain()) // it holds only what TOML has given
		return string(data) + "\n"
	}
	var compact, indented bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	n.writeJSON(&compact, encoder)
	_ = json.Indent(&indented, compact.Bytes(), "", "  ")
	return strings.TrimSpace(indented.String()) + "\n"
}

// line writes JSON with no white space.
func (n *node) line() string {
	var line bytes.Buffer
	_ = json.Compact(&line, []byte(n.encode(".json"))) // it is valid
	return line.String()
}

// writeJSON takes an encoder that writes to out. Neither can fail.
func (n *node) writeJSON(out *bytes.Buffer, encoder *json.Encoder) {
	if !n.isTable && !n.isList {
		_ = encoder.Encode(n.value)
		return
	}
	brackets := "[]"
	if n.isTable {
		brackets = "{}"
	}
	out.WriteByte(brackets[0])
	for i, child := range n.children {
		if i > 0 {
			out.WriteByte(',')
		}
		if n.isTable {
			_ = encoder.Encode(child.name)
			out.WriteByte(':')
		}
		child.writeJSON(out, encoder)
	}
	out.WriteByte(brackets[1])
}

// text is "" for anything but a string. Like get, all and is, it takes a nil node.
func (n *node) text() string {
	if n == nil {
		return ""
	}
	text, _ := n.value.(string)
	return text
}

// is reports whether the node is that boolean.
func (n *node) is(want bool) bool {
	if n == nil {
		return false
	}
	raw, _ := n.value.(json.RawMessage)
	flag, isFlag := n.value.(bool)
	return (isFlag && flag == want) || string(raw) == fmt.Sprint(want)
}

// all returns the members of a table or a list.
func (n *node) all() []*node {
	if n == nil {
		return nil
	}
	return n.children
}

// get returns the first of the named members that a table has, or nil.
func (n *node) get(names ...string) *node {
	for _, name := range names {
		if i := slices.IndexFunc(n.all(), func(child *node) bool { return child.name == name }); i >= 0 {
			return n.children[i]
		}
	}
	return nil
}

// set replaces a member where it stands, as JavaScript does with a key that comes twice.
func (n *node) set(name string, member *node) {
	member.name = name
	if old := n.get(name); old != nil {
		*old = *member
	} else {
		n.children = append(n.children, member)
	}
}

// find returns the nodes at a path of keys, each of which may be a glob. * also stands for a list's elements.
func (n *node) find(keys []string) (found []*node) {
	if len(keys) == 0 {
		return []*node{n}
	}
	for _, child := range n.children {
		if fits(keys[0], child.name) {
			found = append(found, child.find(keys[1:])...)
		}
	}
	return found
}

// remove deletes what find would return.
func (n *node) remove(keys []string) {
	last := len(keys) - 1
	for _, parent := range n.find(keys[:last]) {
		parent.children = slices.DeleteFunc(parent.children, func(c *node) bool { return fits(keys[last], c.name) })
	}
}

func fits(glob, name string) bool {
	isMatch, _ := path.Match(glob, name)
	return isMatch || glob == "*"
}

// texts returns the nodes that are strings, at any depth.
func (n *node) texts() (found []*node) {
	if n.text() != "" {
		return []*node{n}
	}
	for _, child := range n.all() {
		found = append(found, child.texts()...)
	}
	return found
}

// merge lays another node over this one: tables are merged, lists joined, and other values replaced.
func (n *node) merge(over *node) {
	switch {
	case n.isList && over.isList:
		n.children = append(n.children, over.children...)
	case n.isTable && over.isTable:
		for _, member := range over.children {
			if own := n.get(member.name); own != nil {
				own.merge(member)
			} else {
				n.set(member.name, member)
			}
		}
	default:
		over.name = n.name
		*n = *over
	}
}
