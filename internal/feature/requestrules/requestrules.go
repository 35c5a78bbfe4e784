// Package requestrules judges an HTTP request by the policy's network.rules.
//
// Servers differ in how they decode a path, so a request passes only if every plausible reading of it does.
// Start at Forbids.
package requestrules

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// WebSocket is the method that rules use for the GET that opens a WebSocket, as that GET is more than a read.
const WebSocket = "WEBSOCKET"

// Request is an HTTP request, as rules judge it. The server must be sent Path and Query exactly as they are here.
type Request struct {
	Method string
	// Path is escaped, and has no dot segment and no empty segment.
	Path  string
	Query string
}

// NewRequest normalises an escaped path: it decodes the characters that need no escape, and cleans the result.
func NewRequest(method, escapedPath, query string) Request {
	var out strings.Builder
	for i := 0; i < len(escapedPath); i++ {
		if escape := escapedPath[i:min(i+3, len(escapedPath))]; escape[0] == '%' {
			if plain, err := url.PathUnescape(escape); err == nil && url.QueryEscape(plain) == plain {
				out.WriteString(plain)
				i += 2
				continue
			}
		}
		out.WriteByte(escapedPath[i])
	}
	clean := path.Clean("/" + out.String())
	if clean != "/" && strings.HasSuffix(escapedPath, "/") {
		clean += "/"
	}
	return Request{method, clean, strings.ReplaceAll(query, "#", "%23")}
}

// Forbids reports whether the rules for t refuse a request. Several lists of rules may apply, such as the user's
// and a workspace's, and each must permit it. The result is the first entry of a list that does not.
func Forbids(p *policy.Policy, t policy.Target, request Request) (policy.Entry, bool) {
	var firstEntries []policy.Entry
	lists := map[int][]policy.Rule{}
	for _, entry := range p.RulesFor(t) {
		if lists[entry.ListID] == nil {
			firstEntries = append(firstEntries, entry)
		}
		lists[entry.ListID] = append(lists[entry.ListID], entry.Rule())
	}
	readings := request.readings()
	for _, entry := range firstEntries {
		isForbidden := func(reading string) bool {
			permits := func(rule policy.Rule) bool { return request.matches(rule, reading) }
			return !slices.ContainsFunc(lists[entry.ListID], permits)
		}
		if readings == nil || slices.ContainsFunc(readings, isForbidden) {
			return entry, true
		}
	}
	return policy.Entry{}, false
}

// readings returns each path that some server would take the request for. It returns nil if any is unsafe.
func (r Request) readings() []string {
	once, err := url.PathUnescape(r.Path)
	if err != nil {
		return nil
	}
	// To most servers, an escaped slash is part of a name.
	slashesKept, _ := url.PathUnescape(strings.NewReplacer("%2F", "%252F", "%2f", "%252F").Replace(r.Path))
	decoded := []string{slashesKept, once}
	if twice, err := url.PathUnescape(once); err == nil {
		decoded = append(decoded, twice)
	}
	if slices.ContainsFunc(decoded, isUnsafe) {
		return nil
	}
	readings := slices.Clone(decoded)
	for _, reading := range decoded {
		readings = append(readings, lenientReading(reading))
	}
	return readings
}

// maxSegments bounds the time that matching ** can take.
const maxSegments = 64

// isUnsafe reports whether a decoded path could climb with "..", is too deep, or holds a control character.
func isUnsafe(decoded string) bool {
	segments := strings.FieldsFunc(decoded, func(c rune) bool { return strings.ContainsRune(`/\;?# `, c) })
	return slices.Contains(segments, "..") ||
		strings.Count(decoded, "/")+strings.Count(decoded, `\`) > maxSegments ||
		strings.ContainsFunc(decoded, func(c rune) bool { return c < ' ' })
}

// lenientReading is what a server sees if it ends the path at a decoded "?" or "#", takes a backslash for a
// slash, and drops each segment's ";parameters".
func lenientReading(decoded string) string {
	if end := strings.IndexAny(decoded, "?#"); end >= 0 {
		decoded = decoded[:end]
	}
	segments := strings.Split(strings.ReplaceAll(decoded, `\`, "/"), "/")
	for i := range segments {
		segments[i], _, _ = strings.Cut(segments[i], ";")
	}
	return strings.Join(segments, "/")
}

// matches reports whether a rule permits the request, under one reading of its path.
func (r Request) matches(rule policy.Rule, reading string) bool {
	if rule.Method != "*" && rule.Method != r.Method {
		return false
	}
	if !doublestar.MatchUnvalidated(rule.Path, path.Clean(reading)) {
		return false
	}
	given, err := url.ParseQuery(r.Query)
	for name, values := range rule.Query {
		if err != nil || !slices.Equal(given[name], values) {
			return false
		}
	}
	// Some frameworks let a _method parameter override the request's method.
	given, _ = url.ParseQuery(strings.ReplaceAll(r.Query, ";", "&"))
	return rule.Method == "*" || !given.Has("_method")
}
