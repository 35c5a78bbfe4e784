package harmless

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// format is a kind of JSON, TOML or YAML file.
type format struct {
	// files has patterns for the last names of a path.
	files string
	parse func(text string) (document, error)
	// allowed is nil if only the file's layout may change.
	allowed func() allowlist
	// denials has the paths of lists that may gain entries of the shape isDenial.
	denials  string
	isDenial shape
	// veto looks for what the tool acts on before it parses the file.
	veto checker
}

func (f format) check(old, text string) error {
	if text != "" && strings.TrimSpace(text) == "" {
		return errors.New("it has only blank space")
	}
	after, err := f.read(text)
	if err != nil {
		return err
	}
	before, err := f.read(old)
	if err != nil {
		return errOldUnreadable
	}
	for path := range strings.FieldsSeq(f.denials) {
		dropAdded(before.root.at(path), after.root.at(path), f.isDenial)
	}
	allowed := allow(isEmptyList, f.denials)
	if f.allowed != nil {
		allowed = append(allowed, f.allowed()...)
	}
	kept := unlisted(before.root, allowed)
	if err := compare(kept, unlisted(after.root, allowed)); err != nil {
		return err
	}
	if len(kept) > 0 && before.extensions != after.extensions {
		return errors.New("it is not strict JSON before and after, so its tool may ignore one version")
	}
	if f.veto != nil {
		return f.veto(old, text)
	}
	return nil
}

func (f format) read(text string) (document, error) {
	if strings.Trim(text, " \t\n") == "" {
		return document{root: &node{}}, nil
	}
	// The parsers recurse without a limit of their own.
	if strings.Count(text, "[")+strings.Count(text, "{") > maxValues {
		return document{}, errTooMany
	}
	doc, err := f.parse(text)
	if err == nil && doc.root.kind != objectKind && doc.root.kind != listKind {
		err = errors.New("it is not a set of settings")
	}
	return doc, err
}

// dropAdded takes from a list the well-formed entries that it did not have before.
func dropAdded(before, after *node, isWellFormed shape) {
	if after == nil {
		return
	}
	var expected, kept []*node
	if before != nil {
		expected = before.items
	}
	for _, item := range after.items {
		if len(expected) > 0 && expected[0].text == item.text {
			expected = expected[1:]
		} else if isWellFormed(item) {
			continue
		}
		kept = append(kept, item)
	}
	after.items = kept
}

// maxKeySize bounds the path of keys that each member of an object gets a copy of.
const maxKeySize = 1000

// setting is something that must not change.
type setting struct {
	// id tells it from the others, and name is for the user.
	id, name, value string
}

// unlisted returns all that an allowlist does not cover, in the order of the file.
func unlisted(root *node, allowed allowlist) (settings []setting) {
	for _, key := range root.keys {
		settings = appendUnlisted(settings, root.members[key], allowed.enter(key), strconv.Quote(key), key)
	}
	if root.kind == listKind {
		settings = append(settings, setting{name: "[]", value: canonical(root)})
	}
	return settings
}

// appendUnlisted goes only as deep as the allowlist does. Keys below that may be values, and must not be quoted.
func appendUnlisted(settings []setting, n *node, allowed allowlist, id, name string) []setting {
	switch {
	case allowed.accepts(n):
	case !allowed.hasMembers() || n.kind == stringKind || n.kind == literalKind || len(id) > maxKeySize:
		settings = append(settings, setting{id, name, canonical(n)})
	case n.kind == listKind:
		settings = append(settings, setting{id, name, strconv.Itoa(len(n.items))})
		for i, item := range n.items {
			index := "[" + strconv.Itoa(i) + "]"
			settings = appendUnlisted(settings, item, allowed.enter("#"), id+index, name+index)
		}
	default:
		for _, key := range n.keys {
			settings = appendUnlisted(settings, n.members[key], allowed.enter(key), id+strconv.Quote(key), name+"."+key)
		}
	}
	return settings
}

// canonical returns text that two values share only if they are equal. It keeps the order of keys, which decides
// between an agent's permission rules and between an editor's overlapping settings.
func canonical(n *node) string {
	var out strings.Builder
	out.WriteString(strconv.Itoa(int(n.kind)) + strconv.Quote(n.text) + "(")
	for _, key := range n.keys {
		out.WriteString(strconv.Quote(key) + canonical(n.members[key]))
	}
	for _, item := range n.items {
		out.WriteString(canonical(item))
	}
	return out.String() + ")"
}

// compare names the first difference.
func compare(before, after []setting) error {
	if slices.Equal(before, after) {
		return nil
	}
	if s, found := firstMissing(after, before); found {
		if slices.ContainsFunc(before, func(old setting) bool { return old.id == s.id }) {
			return aboutKey("changes", s.name)
		}
		return aboutKey("sets", s.name)
	}
	if s, found := firstMissing(before, after); found {
		return aboutKey("removes", s.name)
	}
	return errors.New("it changes the order of settings")
}

func firstMissing(settings, from []setting) (setting, bool) {
	count := map[setting]int{}
	for _, s := range from {
		count[s]++
	}
	for _, s := range settings {
		count[s]--
		if count[s] < 0 {
			return s, true
		}
	}
	return setting{}, false
}
