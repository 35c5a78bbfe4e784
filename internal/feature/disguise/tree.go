package disguise

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// node is a value in a format that nests. An element of a list has no name.
type node struct {
	name     string
	children []*node
	// leaf is nil unless the node is a single value.
	leaf *field
	// content stands for the node and all in it, whatever the order of named children.
	content string
}

func (n *node) add(name string, child *node) *node {
	child.name = name
	n.children = append(n.children, child)
	return child
}

// text returns the value of the first child with one of some names.
func (n *node) text(names string) string {
	for _, child := range n.children {
		if child.leaf != nil && wordlist.Has(names, child.name) {
			return child.leaf.value
		}
	}
	return ""
}

// tree turns nodes into fields.
type tree struct {
	// fields starts with the labels that the reader has found.
	fields []field
	// addresses has the URLs of things with an id. Maven and NuGet keep those apart from their logins.
	addresses map[string]string
}

// place is what a node takes from those around it.
type place struct {
	name, key, destination string
	// isSecret means that a secret's name covers the node.
	isSecret bool
	// sensitive holds the names that Terraform has marked.
	sensitive map[string]bool
}

// covers reports whether a member is secret because of what is around it. A user name beside a password is not.
func (at place) covers(name string) bool {
	isHost := strings.Contains(name, ".")
	return at.sensitive[name] ||
		(at.isSecret && name != "ValidAuthenticationTypes" && (isHost || namesSecret("secret_"+name)))
}

func (t *tree) finish(root *node) []field {
	t.addresses = map[string]string{}
	t.survey(root)
	t.walk(root, place{})
	return t.fields
}

func (t *tree) survey(n *node) {
	var contents []string
	id := strings.ToLower(n.text("id key"))
	for _, child := range sortedByName(n.children) {
		t.survey(child)
		contents = append(contents, child.content)
	}
	if n.leaf != nil {
		contents = append(contents, n.leaf.value)
	}
	n.content = digest(n.name, digest(contents...))
	if id != "" && (n.text("url") != "" || strings.Contains(n.text("value"), "://")) {
		t.addresses[id] = digest(t.addresses[id], n.content)
	}
}

func sortedByName(nodes []*node) []*node {
	byName := func(a, b *node) int { return strings.Compare(a.name, b.name) }
	return slices.SortedStableFunc(slices.Values(nodes), byName)
}

// route stands for the settings in a node that say where its secrets go.
func (t *tree) route(n *node) string {
	own := strings.ToLower(strings.ReplaceAll(n.name, "_x0020_", " "))
	all := []string{t.addresses[strings.ToLower(n.text("id"))], t.addresses[own]}
	for _, child := range sortedByName(n.children) {
		candidates := []*node{child}
		if wordlist.Has("env environment options", child.name) {
			candidates = sortedByName(child.children)
		}
		for _, c := range candidates {
			// A table with such a name is a list of servers, not the address of one.
			isTable := len(c.children) > 0 && c.children[0].name != "" && c.name != "command"
			if !isTable && (namesAddress(c.name) || namesWay(c.name)) {
				all = append(all, c.content)
			}
		}
	}
	return digest(all...)
}

func (t *tree) walk(n *node, at place) {
	if n.leaf != nil {
		f := *n.leaf
		f.name, f.key, f.destination = shortName(at.name), at.key, at.destination
		if at.isSecret && f.kind == setting {
			f.kind = credential
		}
		t.fields = append(t.fields, f)
	}
	if len(n.children) == 0 {
		return
	}
	at.destination = digest(at.destination, t.route(n))
	at.sensitive = sensitiveNames(n, at.sensitive)
	// The names in these are the user's own, and a server may well be called "auth".
	const lists = "mcpServers mcp_servers servers mcp context_servers auths npmScopes npmRegistries enabledPlugins"
	isList := wordlist.Has(lists, n.name)
	// As in {"name": "TOKEN", "value": "x"}.
	pairName, hasValue := n.text("name key"), n.text("value") != ""
	isSensitive := n.text("sensitive") == "true"
	option := ""
	for _, child := range n.children {
		inner := at
		inner.key = digest(at.key, child.name)
		switch {
		case child.name == "" && option != "" && child.leaf != nil && !strings.HasPrefix(child.leaf.value, "-"):
			inner.name = option
		case child.name == "":
		case hasValue && child.leaf != nil && (child.name == "key" || child.name == "name"):
			child.leaf.kind = label
		case child.name == "value":
			inner.name = child.name
			inner.isSecret = isSensitive || namesSecret(pairName) || at.covers(cmp.Or(pairName, child.name))
		default:
			inner.name = child.name
			inner.isSecret = at.covers(child.name) || (namesSecret(child.name) && !isList)
		}
		t.walk(child, inner)
		option = ""
		if child.leaf != nil && strings.HasPrefix(child.leaf.value, "-") && !strings.Contains(child.leaf.value, "=") {
			option = child.leaf.value
		}
	}
}

// sensitiveNames returns the attributes that a resource in Terraform's state keeps secret, or else inherited.
func sensitiveNames(n *node, inherited map[string]bool) map[string]bool {
	names := map[string]bool{}
	if n.text("type") == "random_password" || (inherited["result"] && n.text("schema_version") != "") {
		names["result"] = true
	}
	for _, child := range n.children {
		if child.name != "sensitive_attributes" {
			continue
		}
		for _, steps := range child.children {
			if len(steps.children) > 0 && steps.children[0].text("value") != "" {
				names[steps.children[0].text("value")] = true
			}
		}
		markAsLabels(child)
	}
	if len(names) == 0 {
		return inherited
	}
	return names
}

func markAsLabels(n *node) {
	if n.leaf != nil {
		n.leaf.kind = label
	}
	for _, child := range n.children {
		markAsLabels(child)
	}
}
