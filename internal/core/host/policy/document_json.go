package policy

import (
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
)

// parseJSON reads JSON with comments and trailing commas.
func (d *document) parseJSON() (*node, error) {
	if offset := jsonTooDeepAt(d.data); offset >= 0 {
		return nil, d.tooDeep(d.lineAt(offset))
	}
	// The newline ends a comment on the last line.
	value, err := hujson.Parse(append(d.data, '\n'))
	if err != nil {
		line, column := 1, 1
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column) // the error has no fields
		_, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
		return nil, d.errorf(line, "not valid JSON at column %d: %.200s", column, cause)
	}
	root, err := d.jsonValue(value)
	if err != nil {
		return nil, err
	}
	return root, d.expect(root, "the file", tableKind)
}

// jsonTooDeepAt returns where data nests past the limit, or -1. The parser
// recurses with no limit of its own.
func jsonTooDeepAt(data []byte) int {
	depth, closer := 0, ""
	for i := 0; i < len(data); i++ {
		ahead := string(data[i:min(i+2, len(data))])
		switch {
		case closer == `"` && data[i] == '\\':
			i++
		case closer != "":
			if strings.HasPrefix(ahead, closer) {
				i, closer = i+len(closer)-1, ""
			}
		case data[i] == '"':
			closer = `"`
		case ahead == "//":
			closer = "\n"
		case ahead == "/*":
			i, closer = i+1, "*/"
		case data[i] == '[' || data[i] == '{':
			if depth++; depth > maxDepth {
				return i
			}
		case data[i] == ']' || data[i] == '}':
			depth--
		}
	}
	return -1
}

func (d *document) jsonValue(value hujson.Value) (*node, error) {
	n := &node{kind: otherKind, line: d.lineAt(value.StartOffset)}
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.kind = tableKind
		for _, member := range v.Members {
			child, err := d.jsonValue(member.Value)
			if err != nil {
				return nil, err
			}
			name, _ := member.Name.Value.(hujson.Literal)
			child.name, child.line = name.String(), d.lineAt(member.Name.StartOffset)
			if err := d.insert(n, child); err != nil {
				return nil, err
			}
		}
	case *hujson.Array:
		n.kind = listKind
		for _, element := range v.Elements {
			child, err := d.jsonValue(element)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
	case hujson.Literal:
		n.text = v.String()
		switch v.Kind() {
		case '"':
			n.kind = stringKind
		case '0':
			n.kind = numberKind
		case 't', 'f':
			n.kind = boolKind
		}
	}
	return n, nil
}
