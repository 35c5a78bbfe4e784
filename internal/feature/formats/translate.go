package formats

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// treatment is what becomes of a key in another tool's file.
type treatment uint8

const (
	translated       treatment = iota // becomes one of Cordon's keys
	section                           // a table of further keys
	irrelevant                        // neither grants nor restricts anything in Cordon
	unsupportedGrant                  // gives a warning, as going without it is safe
	unsupportedLimit                  // gives an error, as going without it is not
)

type foreignKey struct {
	name      string
	treatment treatment
	key       policy.Key // if it is translated
}

// translate adds a table of another tool's keys to layer. A key that is not listed is an error.
func (r reader) translate(layer *policy.Layer, keys []foreignKey, prefix string, table *policy.Node) error {
	return r.EachMember(strings.TrimSuffix(prefix, "."), table, func(n *policy.Node) error {
		name := prefix + n.Name
		i := slices.IndexFunc(keys, func(k foreignKey) bool { return k.name == name })
		if i < 0 {
			var known []string
			for _, key := range keys {
				known = append(known, key.name)
			}
			return r.UnknownKey(n, name, known)
		}
		key := keys[i]
		switch {
		case key.treatment == section:
			return r.translate(layer, keys, name+".", n)
		case key.treatment == translated:
			if key.key == policy.Allow {
				openAllPorts(n)
			}
			return r.AddValues(layer, key.key, name, n)
		case key.treatment == irrelevant || asksNothing(n):
			return nil
		case key.treatment == unsupportedLimit:
			return r.Errorf(n.Line, "Cordon cannot enforce %s, and will not run with less than the file asks for; "+
				"remove the key to go without it", name)
		}
		layer.Warn(fmt.Sprintf("%s: Cordon does not grant %s; the key has no effect", r.Origin(n.Line), name))
		return nil
	})
}

// asksNothing reports whether n is false, null or empty.
func asksNothing(n *policy.Node) bool {
	if n.Kind == policy.ListKind || n.Kind == policy.TableKind {
		return len(n.Children) == 0
	}
	return n.Kind == policy.OtherKind || (n.Kind == policy.BoolKind && n.Text == "false")
}

// openAllPorts adds ":*" to each domain that has no port. To srt such a domain means every port, and to
// Cordon only the web's.
func openAllPorts(domains *policy.Node) {
	for _, domain := range domains.Children {
		if !policy.HasPort(domain.Text) {
			domain.Text += ":*"
		}
	}
}

// addDefault adds a value that the format implies, and that no line of the file holds.
func (r reader) addDefault(layer *policy.Layer, key policy.Key, text string) error {
	return layer.Add(r.Base, policy.Entry{Key: key, Text: text, Origin: r.File + " (the format's default)"})
}
