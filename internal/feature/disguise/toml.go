package disguise

import (
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// tomlReader gathers the tables that a file may spread over many headers.
type tomlReader struct {
	tree
	text   string
	tables map[tomlName]*node
}

type tomlName struct {
	parent *node
	name   string
}

func readTOML(text string) ([]field, bool) {
	// A dotted key nests as deep as it is long.
	const mostDots = 40_000
	if strings.Count(text, ".") > mostDots {
		return nil, false
	}
	r := tomlReader{text: text, tables: map[tomlName]*node{}}
	var parser unstable.Parser
	parser.Reset([]byte(text))
	root := new(node)
	table := root
	for parser.NextExpression() {
		switch e := parser.Expression(); e.Kind {
		case unstable.Table, unstable.ArrayTable:
			table = r.descend(root, e)
		case unstable.KeyValue:
			r.fill(r.descend(table, e), e.Value())
		}
	}
	if parser.Error() != nil {
		return nil, false
	}
	return r.finish(root), true
}

// descend returns the node that an expression's key names. A value and an array's table always get a new one.
func (r *tomlReader) descend(n *node, expression *unstable.Node) *node {
	for keys := expression.Key(); keys.Next(); {
		f := r.literal(keys.Node())
		f.kind = label
		r.fields = append(r.fields, f)
		name := tomlName{n, f.value}
		if r.tables[name] == nil || (keys.IsLast() && expression.Kind != unstable.Table) {
			r.tables[name] = n.add(f.value, new(node))
		}
		n = r.tables[name]
	}
	return n
}

func (r *tomlReader) fill(n *node, value *unstable.Node) {
	if value.Kind != unstable.Array && value.Kind != unstable.InlineTable {
		f := r.literal(value)
		f.isNumber = value.Kind != unstable.String
		n.leaf = &f
		return
	}
	for children := value.Children(); children.Next(); {
		if child := children.Node(); child.Kind == unstable.KeyValue {
			r.fill(r.descend(n, child), child.Value())
		} else {
			r.fill(n.add("", new(node)), child)
		}
	}
}

func (r *tomlReader) literal(n *unstable.Node) field {
	f := field{start: int(n.Raw.Offset), end: int(n.Raw.Offset + n.Raw.Length), value: string(n.Data)}
	switch raw := r.text[f.start:f.end]; {
	case strings.HasPrefix(raw, `"""`) || strings.HasPrefix(raw, "'''"):
		f.opening, f.closing = 3, 3
	case raw != "" && isQuote(raw[0]):
		f.opening, f.closing = 1, 1
	}
	return f
}
