package policy

import (
	"errors"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// parseTOML reads the file with the library's parser alone: its decoder
// keeps no line numbers, and its reflection is slow on first use.
func (d *document) parseTOML() (*node, error) {
	var parser unstable.Parser
	parser.Reset(d.data)
	root := &node{kind: tableKind, line: 1}
	current := root
	for parser.NextExpression() {
		var err error
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			err = d.tomlAssign(current, expression, 0)
		} else {
			current, err = d.tomlHeader(root, expression)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := parser.Error(); err != nil {
		offset := len(d.data)
		if at, ok := errors.AsType[*unstable.ParserError](err); ok && cap(at.Highlight) > 0 {
			offset = cap(d.data) - cap(at.Highlight)
		}
		return nil, d.errorf(d.lineAt(offset), "not valid TOML: %w", err)
	}
	return root, nil
}

// tomlKey follows a dotted key. It returns the table that holds the key's
// last part, and a new node named for that part.
func (d *document) tomlKey(table *node, expression *unstable.Node) (parent, last *node, err error) {
	depth := 0
	for parts := expression.Key(); parts.Next(); depth++ {
		if last != nil {
			if table, err = d.tomlDescend(table, last, expression.Kind == unstable.KeyValue); err != nil {
				return nil, nil, err
			}
		}
		part := parts.Node()
		last = &node{kind: tableKind, name: string(part.Data), line: d.lineAt(int(part.Raw.Offset))}
		if depth > maxDepth {
			return nil, nil, d.tooDeep(last.line)
		}
	}
	return table, last, nil
}

func (d *document) tomlDescend(table, step *node, defines bool) (*node, error) {
	existing := table.get(step.name)
	if existing == nil {
		step.defined = defines
		return step, d.insert(table, step)
	}
	if existing.kind == listKind && len(existing.children) > 0 {
		existing = existing.children[len(existing.children)-1]
	}
	if existing.kind != tableKind {
		return nil, d.repeated(step.line, table.get(step.name))
	}
	return existing, nil
}

func (d *document) tomlHeader(root *node, expression *unstable.Node) (*node, error) {
	parent, table, err := d.tomlKey(root, expression)
	if err != nil {
		return nil, err
	}
	table.defined = true
	existing := parent.get(table.name)
	switch isArray := expression.Kind == unstable.ArrayTable; {
	case isArray && existing == nil:
		return table, d.insert(parent, &node{kind: listKind, name: table.name, line: table.line, children: []*node{table}})
	case isArray && existing.kind == listKind:
		existing.children = append(existing.children, table)
		return table, nil
	case !isArray && existing != nil && existing.kind == tableKind && !existing.defined:
		existing.defined = true
		return existing, nil
	}
	return table, d.insert(parent, table)
}

func (d *document) tomlAssign(table *node, expression *unstable.Node, depth int) error {
	parent, member, err := d.tomlKey(table, expression)
	if err != nil {
		return err
	}
	if err := d.tomlValue(member, expression.Value(), depth); err != nil {
		return err
	}
	return d.insert(parent, member)
}

func (d *document) tomlValue(into *node, value *unstable.Node, depth int) error {
	if depth > maxDepth {
		return d.tooDeep(into.line)
	}
	into.text = string(value.Data)
	switch value.Kind {
	case unstable.String:
		into.kind = stringKind
	case unstable.Bool:
		into.kind = boolKind
	case unstable.Integer, unstable.Float:
		into.kind, into.text = numberKind, strings.ReplaceAll(into.text, "_", "")
		if number, err := strconv.ParseInt(into.text, 0, 64); err == nil {
			into.text = strconv.FormatInt(number, 10)
		}
	case unstable.Array:
		into.kind = listKind
		for items := value.Children(); items.Next(); {
			item := &node{line: max(into.line, d.lineAt(int(items.Node().Raw.Offset)))}
			if err := d.tomlValue(item, items.Node(), depth+1); err != nil {
				return err
			}
			into.children = append(into.children, item)
		}
	case unstable.InlineTable:
		into.kind, into.defined = tableKind, true
		for members := value.Children(); members.Next(); {
			if err := d.tomlAssign(into, members.Node(), depth+1); err != nil {
				return err
			}
		}
	default:
		into.kind = otherKind
	}
	return nil
}
