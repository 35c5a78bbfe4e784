package formats

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// parseJSON reads JSON with comments and trailing commas.
func (r reader) parseJSON() (*policy.Node, error) {
	if offset := jsonTooDeepAt(r.Data); offset >= 0 {
		return nil, r.TooDeep(r.LineAt(offset))
	}
	// The newline ends a comment on the last line.
	value, err := hujson.Parse(append(r.Data, '\n'))
	if err != nil {
		line, column := 1, 1
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column) // the error has no fields
		_, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
		return nil, r.SyntaxError("JSON", offsetOf(r.Data, line, column), cause)
	}
	root, err := r.jsonValue(value)
	if err != nil {
		return nil, err
	}
	return root, r.Expect(root, "the file", policy.TableKind)
}

// offsetOf takes a line and a column in bytes, each counted from 1.
func offsetOf(data []byte, line, column int) (offset int) {
	for range line - 1 {
		offset += bytes.IndexByte(data[offset:], '\n') + 1
	}
	return offset + column - 1
}

// jsonTooDeepAt returns where data nests past the limit, or -1. It runs first because
// hujson recurses with no limit of its own.
func jsonTooDeepAt(data []byte) int {
	depth := 0
	closer := "" // what ends the current string or comment
	for i := 0; i < len(data); i++ {
		ahead := string(data[i:min(i+2, len(data))])
		switch {
		case closer == `"` && data[i] == '\\':
			i++
		case closer != "":
			if strings.HasPrefix(ahead, closer) {
				i += len(closer) - 1
				closer = ""
			}
		case data[i] == '"':
			closer = `"`
		case ahead == "//":
			closer = "\n"
		case ahead == "/*":
			i++
			closer = "*/"
		case data[i] == '[' || data[i] == '{':
			depth++
			if depth > policy.MaxDepth {
				return i
			}
		case data[i] == ']' || data[i] == '}':
			depth--
		}
	}
	return -1
}

func (r reader) jsonValue(value hujson.Value) (*policy.Node, error) {
	n := &policy.Node{Kind: policy.OtherKind, Line: r.LineAt(value.StartOffset)}
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.Kind = policy.TableKind
		for _, member := range v.Members {
			child, err := r.jsonValue(member.Value)
			if err != nil {
				return nil, err
			}
			name, _ := member.Name.Value.(hujson.Literal)
			child.Name = name.String()
			child.Line = r.LineAt(member.Name.StartOffset)
			if err := r.Insert(n, child); err != nil {
				return nil, err
			}
		}
	case *hujson.Array:
		n.Kind = policy.ListKind
		for _, element := range v.Elements {
			child, err := r.jsonValue(element)
			if err != nil {
				return nil, err
			}
			n.Children = append(n.Children, child)
		}
	case hujson.Literal:
		n.Text = v.String()
		switch v.Kind() {
		case '"':
			n.Kind = policy.StringKind
		case '0':
			n.Kind = policy.NumberKind
		case 't', 'f':
			n.Kind = policy.BoolKind
		}
	}
	return n, nil
}
