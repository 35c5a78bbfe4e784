package policy

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/internal/core/shared/hosts"
)

// Rule is one value of network.rules, such as "GET /repos/**". feature/requestrules matches requests against it.
type Rule struct {
	// Method is in upper case, or "*". Path is a glob.
	Method, Path string
	// Query holds the parameters that a request must have, with exactly these values.
	Query url.Values

	host hosts.Pattern
}

func parseRule(_ Base, host, text string) (any, error) {
	pattern, err := parseHostPattern(host, hosts.AnyPort)
	if err != nil {
		return nil, err
	}
	malformed := func() error {
		return fmt.Errorf("%q is not a method and a path; write it like \"GET /repos/**\"", text)
	}
	words := strings.Fields(text)
	if len(words) != 2 {
		return nil, malformed()
	}
	glob, query, _ := strings.Cut(words[1], "?")
	r := Rule{host: pattern, Method: strings.ToUpper(words[0]), Path: glob}
	r.Query, err = url.ParseQuery(query)
	isMethod := r.Method == "*" || strings.Trim(r.Method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") == ""
	if err != nil || !isMethod || !strings.HasPrefix(glob, "/") || !doublestar.ValidatePattern(glob) {
		return nil, malformed()
	}
	if r.Path != "/" {
		r.Path = strings.TrimSuffix(r.Path, "/")
	}
	return r, checkGlob(glob, text)
}

// Rule returns the value of an entry of network.rules.
func (e Entry) Rule() Rule {
	r, _ := e.value.(Rule)
	return r
}

// RulesFor returns the entries of network.rules that limit t.
func (p *Policy) RulesFor(t Target) (entries []Entry) {
	for _, entry := range p.entries[Rules] {
		if entry.Rule().host.Matches(t) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// HasRules reports whether network.rules limits t.
func (p *Policy) HasRules(t Target) bool { return len(p.RulesFor(t)) > 0 }
