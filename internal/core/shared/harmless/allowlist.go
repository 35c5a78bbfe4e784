package harmless

import (
	"slices"
	"strconv"
	"strings"
)

// rule lets the values at a path be added, changed and removed, as long as they have a shape.
type rule struct {
	path  []string
	shape shape
}

type shape func(*node) bool

type allowlist []rule

// allow makes a rule of each path. Paths are separated by spaces and their keys by "/". A key may have one *.
// The key "#" stands for each item of a list.
func allow(s shape, paths string) (list allowlist) {
	for path := range strings.FieldsSeq(paths) {
		list = append(list, rule{strings.Split(path, "/"), s})
	}
	return list
}

// under returns the same rules for the object at a path.
func (a allowlist) under(path string) (list allowlist) {
	for _, r := range a {
		list = append(list, rule{append(strings.Split(path, "/"), r.path...), r.shape})
	}
	return list
}

// enter returns the rules that apply to a member, with their paths starting there.
func (a allowlist) enter(key string) (list allowlist) {
	// In JavaScript, such a key can reach into every object.
	if strings.Contains(key, "__proto__") || strings.Contains(key, "prototype") {
		return nil
	}
	for _, r := range a {
		if len(r.path) > 0 && matches(r.path[0], key) {
			list = append(list, rule{r.path[1:], r.shape})
		}
	}
	return list
}

func (a allowlist) accepts(n *node) bool {
	return slices.ContainsFunc(a, func(r rule) bool { return len(r.path) == 0 && r.shape(n) })
}

func (a allowlist) hasMembers() bool {
	return slices.ContainsFunc(a, func(r rule) bool { return len(r.path) > 0 })
}

func isFlag(n *node) bool {
	return n.kind == literalKind && (n.text == "true" || n.text == "false")
}

func isCount(n *node) bool {
	count, err := strconv.ParseUint(n.text, 10, 31)
	return n.kind == literalKind && err == nil && strconv.FormatUint(count, 10) == n.text
}

func isString(n *node) bool { return n.kind == stringKind }

// isText is true for a string in which no tool would expand a template or a variable.
func isText(n *node) bool { return isString(n) && !strings.ContainsAny(n.text, "${}`\n") }

// isWord is true for a name that is neither a path nor an option.
func isWord(n *node) bool {
	return isString(n) && len(n.text) <= 100 && consistsOf(n.text, alphanumeric+"-_.") &&
		consistsOf(n.text[:1], alphanumeric) && !strings.Contains(n.text, "..")
}

// isChoice is true for a flag, a number or a word.
func isChoice(n *node) bool {
	return isWord(n) || n.kind == literalKind && len(n.text) <= 10 && consistsOf(n.text, alphanumeric+"-.")
}

func isVersion(n *node) bool {
	return isChoice(n) && consistsOf(n.text, digits+".") && consistsOf(n.text[:1], digits)
}

func isEmptyList(n *node) bool { return n.kind == listKind && len(n.items) == 0 }

func oneOf(patterns string) shape {
	return func(n *node) bool { return isString(n) && isListed(n.text, patterns) }
}

func listOf(s shape) shape {
	return func(n *node) bool {
		return n.kind == listKind && !slices.ContainsFunc(n.items, func(item *node) bool { return !s(item) })
	}
}

func either(a, b shape) shape {
	return func(n *node) bool { return a(n) || b(n) }
}
