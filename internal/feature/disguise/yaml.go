package disguise

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlReader finds where each value lies, as the parser gives only its line and column.
type yamlReader struct {
	tree
	text string
	// characters has the offset of each character, and lines the index there of each line's first.
	characters, lines []int
	hasAliases, isBad bool
}

func readYAML(text string) ([]field, bool) {
	r := yamlReader{text: text, lines: []int{0}}
	for at, character := range text {
		r.characters = append(r.characters, at)
		if strings.ContainsRune("\n\u0085\u2028\u2029", character) {
			r.lines = append(r.lines, len(r.characters))
		}
	}
	root := new(node)
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, false
		}
		root.add("", r.convert(&document))
	}
	fields := r.finish(root)
	if r.hasAliases {
		// An alias can take a value anywhere.
		all := digest(text)
		for i := range fields {
			fields[i].destination = all
		}
	}
	return fields, !r.isBad
}

func (r *yamlReader) convert(from *yaml.Node) *node {
	n := new(node)
	switch from.Kind {
	case yaml.AliasNode:
		r.hasAliases = true
		n.leaf = &field{value: from.Value}
	case yaml.ScalarNode:
		f := r.scalar(from)
		n.leaf = &f
	case yaml.MappingNode:
		for i := 0; i+1 < len(from.Content); i += 2 {
			name := r.scalar(from.Content[i])
			name.kind = label
			r.fields = append(r.fields, name)
			n.add(name.value, r.convert(from.Content[i+1]))
		}
	default:
		for _, child := range from.Content {
			n.add("", r.convert(child))
		}
	}
	return n
}

func (r *yamlReader) scalar(n *yaml.Node) field {
	if n.Kind == yaml.ScalarNode && strings.TrimSpace(n.Value) == "" {
		return field{}
	}
	if r.isBad || n.Kind != yaml.ScalarNode || n.Line > len(r.lines) ||
		r.lines[n.Line-1]+n.Column > len(r.characters) {
		r.isBad = true
		return field{}
	}
	text, start := r.text, r.characters[r.lines[n.Line-1]+n.Column-1]
	for start < len(text) && (text[start] == '&' || text[start] == '!') {
		start = len(text) - len(strings.TrimLeft(text[indexAnyOrEnd(text, start, " \t\n"):], " \t\n"))
	}
	var f field
	switch {
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		f = r.quoted(start, n.Value)
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		f = r.unquoted(lineEnd(text, start), n.Value)
	default:
		f = r.unquoted(start, n.Value)
	}
	if n.Anchor != "" {
		f.kind = credential // an alias may give it a secret's name
	}
	return f
}

func (r *yamlReader) quoted(start int, value string) field {
	text := r.text
	for end := start + 1; end < len(text) && isQuote(text[start]); end++ {
		if (text[start] == '"' && text[end] == '\\') || (text[start] == '\'' && strings.HasPrefix(text[end:], "''")) {
			end++
		} else if text[end] == text[start] {
			return field{start: start, end: end + 1, opening: 1, closing: 1, value: value}
		}
	}
	r.isBad = true
	return field{}
}

// unquoted follows a value's words through the text, where only the white space between them can differ.
func (r *yamlReader) unquoted(start int, value string) field {
	rest := r.text[start:]
	for word := range strings.FieldsFuncSeq(value, func(c rune) bool { return c == ' ' || c == '\t' || c == '\n' }) {
		var found bool
		if rest, found = strings.CutPrefix(strings.TrimLeft(rest, " \t\n"), word); !found {
			r.isBad = true
			break
		}
	}
	return fieldAt(setting, r.text, start, len(r.text)-len(rest))
}
