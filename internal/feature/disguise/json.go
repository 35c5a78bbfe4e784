package disguise

import (
	"strings"

	"github.com/tailscale/hujson"
)

// readJSON also takes comments and trailing commas.
func readJSON(text string) ([]field, bool) {
	// This bounds the parser's stack.
	const mostBrackets = 40_000
	if strings.Count(text, "[")+strings.Count(text, "{") > mostBrackets {
		return nil, false
	}
	value, err := hujson.Parse([]byte(text + "\n")) // it wants a line end after a last comment
	if err != nil {
		return nil, false
	}
	var t tree
	return t.finish(t.fromJSON(value)), true
}

func (t *tree) fromJSON(value hujson.Value) *node {
	n := new(node)
	switch v := value.Value.(type) {
	case *hujson.Object:
		for _, member := range v.Members {
			name := *t.fromJSON(member.Name).leaf
			name.kind = label
			t.fields = append(t.fields, name)
			n.add(name.value, t.fromJSON(member.Value))
		}
	case *hujson.Array:
		for _, element := range v.Elements {
			n.add("", t.fromJSON(element))
		}
	case hujson.Literal:
		n.leaf = &field{start: value.StartOffset, end: value.EndOffset, value: v.String(), isNumber: v.Kind() != '"'}
		if v.Kind() == '"' {
			n.leaf.opening, n.leaf.closing = 1, 1
		}
	}
	return n
}
