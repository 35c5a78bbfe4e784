package policy

import (
	"errors"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// ParseTOML returns the file's tree. It uses only the library's parser, because the library's decoder
// keeps no line numbers, and its reflection is slow on first use.
func (d *Document) ParseTOML() (*Node, error) {
	var parser unstable.Parser
	parser.Reset(d.Data)
	root := &Node{Kind: TableKind, Line: 1}
	current := root
	for parser.NextExpression() {
		var err error
		expression := parser.Expression()
		if expression.Kind == unstable.KeyValue {
			err = d.tomlAssign(current, expression, 0)
		} else {
			current, err = d.tomlHeader(root, expression)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := parser.Error(); err != nil {
		offset := len(d.Data)
		if at, ok := errors.AsType[*unstable.ParserError](err); ok && cap(at.Highlight) > 0 {
			offset = cap(d.Data) - cap(at.Highlight)
		}
		return nil, d.SyntaxError("TOML", offset, err.Error())
	}
	return root, nil
}

// tomlKey follows a dotted key. It returns the table that holds the key's
// last part, and a new node named for that part.
func (d *Document) tomlKey(table *Node, expression *unstable.Node) (parent, last *Node, err error) {
	depth := 0
	for parts := expression.Key(); parts.Next(); depth++ {
		if last != nil {
			if table, err = d.tomlDescend(table, last, expression.Kind == unstable.KeyValue); err != nil {
				return nil, nil, err
			}
		}
		part := parts.Node()
		last = &Node{Kind: TableKind, Name: string(part.Data), Line: d.LineAt(int(part.Raw.Offset))}
		if depth > MaxDepth {
			return nil, nil, d.TooDeep(last.Line)
		}
	}
	return table, last, nil
}

// tomlDescend returns the table that one part of a dotted key leads to, and adds it if it is new.
// In an array of tables, the part leads to the last table.
func (d *Document) tomlDescend(table, step *Node, defines bool) (*Node, error) {
	existing := table.Get(step.Name)
	if existing == nil {
		step.defined = defines
		return step, d.Insert(table, step)
	}
	if existing.Kind == ListKind && len(existing.Children) > 0 {
		existing = existing.Children[len(existing.Children)-1]
	}
	if existing.Kind != TableKind {
		return nil, d.repeated(step.Line, table.Get(step.Name))
	}
	return existing, nil
}

// tomlHeader returns the table that a [header] or a [[header]] opens.
func (d *Document) tomlHeader(root *Node, expression *unstable.Node) (*Node, error) {
	parent, table, err := d.tomlKey(root, expression)
	if err != nil {
		return nil, err
	}
	table.defined = true
	existing := parent.Get(table.Name)
	isArray := expression.Kind == unstable.ArrayTable
	switch {
	case isArray && existing == nil:
		array := &Node{Kind: ListKind, Name: table.Name, Line: table.Line, Children: []*Node{table}}
		return table, d.Insert(parent, array)
	case isArray && existing.Kind == ListKind:
		existing.Children = append(existing.Children, table)
		return table, nil
	case !isArray && existing != nil && existing.Kind == TableKind && !existing.defined:
		existing.defined = true
		return existing, nil
	}
	return table, d.Insert(parent, table)
}

func (d *Document) tomlAssign(table *Node, expression *unstable.Node, depth int) error {
	parent, member, err := d.tomlKey(table, expression)
	if err != nil {
		return err
	}
	if err := d.tomlValue(member, expression.Value(), depth); err != nil {
		return err
	}
	return d.Insert(parent, member)
}

func (d *Document) tomlValue(into *Node, value *unstable.Node, depth int) error {
	if depth > MaxDepth {
		return d.TooDeep(into.Line)
	}
	into.Text = string(value.Data)
	switch value.Kind {
	case unstable.String:
		into.Kind = StringKind
	case unstable.Bool:
		into.Kind = BoolKind
	case unstable.Integer, unstable.Float:
		into.Kind = NumberKind
		into.Text = strings.ReplaceAll(into.Text, "_", "")
		if number, err := strconv.ParseInt(into.Text, 0, 64); err == nil {
			into.Text = strconv.FormatInt(number, 10)
		}
	case unstable.Array:
		into.Kind = ListKind
		for items := value.Children(); items.Next(); {
			item := &Node{Line: max(into.Line, d.LineAt(int(items.Node().Raw.Offset)))}
			if err := d.tomlValue(item, items.Node(), depth+1); err != nil {
				return err
			}
			into.Children = append(into.Children, item)
		}
	case unstable.InlineTable:
		into.Kind = TableKind
		into.defined = true
		for members := value.Children(); members.Next(); {
			if err := d.tomlAssign(into, members.Node(), depth+1); err != nil {
				return err
			}
		}
	default:
		into.Kind = OtherKind
	}
	return nil
}
