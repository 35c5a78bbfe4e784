package harmless

import (
	"slices"
	"strings"
)

const (
	maxDepth  = 32
	maxValues = 10000

	errTooDeep = reason("it is nested more than 32 levels deep")
	errTooMany = reason("it has more than 10,000 values")
)

type kind byte

const (
	objectKind kind = iota
	listKind
	stringKind
	// literalKind is a number, a boolean, null or a date. It is compared as written, so no precision is lost.
	literalKind
)

// node is a value in a JSON, TOML or YAML document. The zero node is an empty object.
type node struct {
	kind kind
	text string
	// keys has an object's keys, in the order of the file.
	keys    []string
	members map[string]*node
	items   []*node
}

// hasOnly reports whether a value is an object whose other members, if it has any, are empty lists.
func (n *node) hasOnly(keys ...string) bool {
	return n.kind == objectKind && !slices.ContainsFunc(n.keys, func(key string) bool {
		member := n.members[key]
		return !slices.Contains(keys, key) && (member.kind != listKind || len(member.items) > 0)
	})
}

// add refuses a second use of a key, since parsers differ on which one counts.
func (n *node) add(key string, value *node) error {
	if n.members[key] != nil {
		return aboutKey("repeats", key)
	}
	if n.members == nil {
		n.members = map[string]*node{}
	}
	n.keys = append(n.keys, key)
	n.members[key] = value
	return nil
}

// at returns the value at a path of keys, or nil.
func (n *node) at(path string) *node {
	for key := range strings.SplitSeq(path, "/") {
		if n = n.members[key]; n == nil {
			break
		}
	}
	return n
}

// document is a parsed file.
type document struct {
	root *node
	// extensions names the syntax in use that the file's own tool may reject.
	extensions string
}

// budget counts the values of one document.
type budget struct{ values int }

func (b *budget) spend(depth int) error {
	b.values++
	switch {
	case depth > maxDepth:
		return errTooDeep
	case b.values > maxValues:
		return errTooMany
	}
	return nil
}
