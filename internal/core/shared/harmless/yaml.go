package harmless

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	errNotYAML   = reason("it does not parse as YAML")
	errFancyYAML = reason("it uses YAML anchors, tags, directives or merge keys")
)

// parseYAML takes only the part of YAML that versions 1.1 and 1.2 read alike.
func parseYAML(text string) (document, error) {
	text = strings.TrimPrefix(text, byteOrderMark)
	if strings.Contains("\n"+text, "\n%") {
		return document{}, errFancyYAML
	}
	var first, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		return document{root: &node{}}, nil
	}
	if err != nil || len(first.Content) != 1 {
		return document{}, errNotYAML
	}
	if !errors.Is(decoder.Decode(&second), io.EOF) {
		return document{}, errors.New("it has more than one YAML document")
	}
	reader := yamlReader{bangs: findBangs(text)}
	root, err := reader.read(first.Content[0], 0)
	return document{root: root}, err
}

type position struct{ line, column int }

// findBangs returns where each "!" is. The parser keeps no other trace of a tag that has no name.
func findBangs(text string) map[position]bool {
	bangs := map[position]bool{}
	at := position{1, 0}
	for _, r := range text {
		at.column++
		switch r {
		case '!':
			bangs[at] = true
		case '\n':
			at = position{at.line + 1, 0}
		}
	}
	return bangs
}

type yamlReader struct {
	budget
	bangs map[position]bool
}

func (r *yamlReader) read(value *yaml.Node, depth int) (*node, error) {
	if err := r.spend(depth); err != nil {
		return nil, err
	}
	isTagged := value.Style&yaml.TaggedStyle != 0 || r.bangs[position{value.Line, value.Column}]
	if isTagged || value.Kind == yaml.AliasNode || value.Anchor != "" || value.Value == "<<" {
		return nil, errFancyYAML
	}
	if value.Kind == yaml.ScalarNode {
		if value.Style == 0 && mayBeLiteral(value.Value) {
			return &node{kind: literalKind, text: value.Value}, nil
		}
		return &node{kind: stringKind, text: value.Value}, nil
	}
	var children []*node
	for _, content := range value.Content {
		child, err := r.read(content, depth+1)
		if err != nil {
			return nil, err
		}
		children = append(children, child)
	}
	if value.Kind == yaml.SequenceNode {
		return &node{kind: listKind, items: children}, nil
	}
	n := &node{}
	for i := 0; i+1 < len(children); i += 2 {
		if children[i].kind != stringKind {
			return nil, errors.New("it has a YAML key that is not a string")
		}
		if err := n.add(children[i].text, children[i+1]); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// mayBeLiteral reports whether some YAML parser takes an unquoted value for something other than a string.
func mayBeLiteral(text string) bool {
	text = strings.TrimLeft(strings.ToLower(text), "+-.")
	isKeyword := isListed(text, "y n yes no on off true false null ~ = inf nan")
	return isKeyword || text == "" || consistsOf(text[:1], digits+"_")
}
