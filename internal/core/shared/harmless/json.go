package harmless

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

const errNotJSON = reason("it does not parse as JSON")

// parseJSONC is for a file whose tool takes comments, trailing commas and a byte order mark.
func parseJSONC(text string) (document, error) {
	// hujson wants a line end after a last comment.
	value, err := hujson.Parse([]byte(strings.TrimPrefix(text, byteOrderMark) + "\n"))
	if err != nil {
		return document{}, errNotJSON
	}
	root, err := new(budget).fromJSON(value, 0)
	return document{root: root}, err
}

// parseJSON is for a file whose tool may ignore all of it because of one comment.
func parseJSON(text string) (document, error) {
	doc, err := parseJSONC(text)
	if err != nil {
		return doc, err
	}
	text, hasMark := strings.CutPrefix(text, byteOrderMark)
	if hasMark {
		doc.extensions = "mark "
	}
	if !json.Valid([]byte(text)) {
		// Some tools take comments but no trailing commas, so such a file is only like itself.
		doc.extensions += text
	}
	return doc, nil
}

func (b *budget) fromJSON(value hujson.Value, depth int) (*node, error) {
	if err := b.spend(depth); err != nil {
		return nil, err
	}
	n := &node{}
	switch v := value.Value.(type) {
	case *hujson.Object:
		for _, member := range v.Members {
			key, err := b.fromJSON(member.Name, depth)
			if err != nil {
				return nil, err
			}
			child, err := b.fromJSON(member.Value, depth+1)
			if err != nil {
				return nil, err
			}
			if err := n.add(key.text, child); err != nil {
				return nil, err
			}
		}
	case *hujson.Array:
		n.kind = listKind
		for _, element := range v.Elements {
			child, err := b.fromJSON(element, depth+1)
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, child)
		}
	case hujson.Literal:
		n.kind, n.text = literalKind, v.String()
		if v.Kind() == '"' {
			n.kind = stringKind
		}
		// Go reads every unpaired surrogate as the same character.
		if strings.ContainsRune(n.text, utf8.RuneError) {
			return nil, reason("it has an invalid Unicode character")
		}
	}
	return n, nil
}
