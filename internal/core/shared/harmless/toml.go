package harmless

import (
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

const errNotTOML = reason("it does not parse as TOML")

// parseTOML builds the tree from the syntax, because the decoder loses the order of keys.
func parseTOML(text string) (document, error) {
	data := []byte(strings.TrimPrefix(text, byteOrderMark))
	var b budget
	var parser unstable.Parser
	parser.Reset(data)
	root := &node{}
	table, depth := root, 0
	for parser.NextExpression() {
		var err error
		expression := parser.Expression()
		if expression.Kind == unstable.KeyValue {
			err = b.assign(table, expression, depth)
		} else {
			table, depth, err = b.descend(root, expression, 0)
		}
		if err != nil {
			return document{}, err
		}
		if expression.Kind == unstable.ArrayTable {
			table.kind = listKind
			table.items = append(table.items, &node{})
			table = table.items[len(table.items)-1]
		}
	}
	// Only the decoder finds keys that are defined twice.
	if parser.Error() != nil || toml.Unmarshal(data, new(map[string]any)) != nil {
		return document{}, errNotTOML
	}
	return document{root: root}, nil
}

// descend returns the node that an expression's dotted key names, and its depth. It adds the nodes that are missing.
func (b *budget) descend(n *node, expression *unstable.Node, depth int) (*node, int, error) {
	for keys := expression.Key(); keys.Next(); {
		depth++
		if err := b.spend(depth); err != nil {
			return nil, 0, err
		}
		if len(n.items) > 0 {
			n = n.items[len(n.items)-1]
		}
		key := string(keys.Node().Data)
		if n.members[key] == nil {
			_ = n.add(key, &node{}) // the key is new
		}
		n = n.members[key]
	}
	return n, depth, nil
}

func (b *budget) assign(table *node, expression *unstable.Node, depth int) error {
	n, depth, err := b.descend(table, expression, depth)
	if err != nil {
		return err
	}
	return b.fillFromTOML(n, expression.Value(), depth)
}

func (b *budget) fillFromTOML(n *node, value *unstable.Node, depth int) error {
	err := b.spend(depth)
	switch value.Kind {
	case unstable.InlineTable:
		for members := value.Children(); err == nil && members.Next(); {
			err = b.assign(n, members.Node(), depth)
		}
	case unstable.Array:
		n.kind = listKind
		for items := value.Children(); err == nil && items.Next(); {
			item := &node{}
			n.items = append(n.items, item)
			err = b.fillFromTOML(item, items.Node(), depth+1)
		}
	case unstable.String:
		n.kind, n.text = stringKind, string(value.Data)
	default:
		n.kind, n.text = literalKind, string(value.Data)
	}
	return err
}
