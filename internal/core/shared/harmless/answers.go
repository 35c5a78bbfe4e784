package harmless

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// WithoutAnswers returns what one of paths.RuleFiles says, apart from what its agent writes there when the user answers
// "always allow". Two versions have the same rest if they differ only in that, and a file that holds nothing else has
// the rest "". It returns false for any other file, and for one that does not parse.
func WithoutAnswers(name string, data []byte) (rest string, isKnown bool) {
	text, err := plainText(data)
	if err != nil || len(data) > MaxSize {
		return "", false
	}
	lists := allow(listOf(isString), `permissions/allow permissions/additionalDirectories`)
	denials := allow(isEmptyList, `permissions/deny permissions/ask`)
	parse, answers := parseJSON, slices.Concat(lists, denials, allow(isString, `$schema`))
	switch names := strings.Split(name, "/"); {
	case endsWithAny(names, ".claude/settings.local.json"):
		// The servers' own file needs approval.
		servers := allow(listOf(isString), `enabledMcpjsonServers disabledMcpjsonServers`)
		answers = slices.Concat(answers, servers, allow(isFlag, `enableAllProjectMcpServers`))
	case endsWithAny(names, ".qwen/settings.json"):
		answers = slices.Concat(answers, allow(isCount, `$version`))
	case endsWithAny(names, ".gemini/policies/auto-saved.toml"):
		parse, answers = parseTOML, allow(listOf(isAllowRule), `rule`)
	default:
		return "", false
	}
	doc, err := parse(text)
	if err != nil || doc.root.kind != objectKind {
		return "", false
	}
	return doc.extensions + doc.root.without(answers), true
}

// IsOnlyStamped reports whether two versions of Qwen Code's settings differ in nothing but layout and the number of
// their format, which it writes in as it starts.
func IsOnlyStamped(name string, before, after []byte) bool {
	if !endsWithAny(strings.Split(name, "/"), ".qwen/settings.json") {
		return false
	}
	var rests []string
	for _, data := range [][]byte{before, after} {
		text, err := plainText(data)
		if err != nil || len(data) > MaxSize {
			return false
		}
		doc, err := parseJSON(text)
		if err != nil {
			return false
		}
		rests = append(rests, doc.extensions+doc.root.without(allow(isCount, `$version`)))
	}
	return rests[0] == rests[1]
}

func isAllowRule(n *node) bool {
	decision := n.members["decision"]
	return decision != nil && isString(decision) && decision.text == "allow"
}

// without spells out a value, less what a list accepts, and less the objects that this leaves empty.
func (n *node) without(dropped allowlist) string {
	if dropped.accepts(n) {
		return ""
	}
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(n.members)) {
		if member := n.members[key].without(dropped.enter(key)); member != "" {
			fmt.Fprintf(&text, "%q:%s", key, member)
		}
	}
	for _, item := range n.items {
		text.WriteString(item.without(nil))
	}
	if n.kind == objectKind && text.Len() == 0 && dropped.hasMembers() {
		return ""
	}
	return fmt.Sprintf("(%d%q%s)", n.kind, n.text, text.String())
}
