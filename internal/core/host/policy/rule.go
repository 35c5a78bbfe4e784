package policy

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// WebSocket stands in a rule for the GET that opens one, since that is no mere read.
const WebSocket = "WEBSOCKET"

// Rule is one value of network.rules, such as "GET /repos/**". feature/requestrules matches requests against it.
type Rule struct {
	// Method is in upper case, or "*". Path is a glob.
	Method, Path string
	// Query holds the parameters that a request must have, with exactly these values.
	Query url.Values

	host hostPattern
}

func parseRule(_ Base, host, text string) (any, error) {
	pattern, err := parseHostPattern(host, anyPort)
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
		if entry.Rule().host.matches(t) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// HasRules reports whether network.rules limits t.
func (p *Policy) HasRules(t Target) bool { return len(p.RulesFor(t)) > 0 }

// Request is an HTTP request, as rules judge it.
type Request struct {
	Method string
	// Path is escaped, with no dot segment and no empty one. The server must be sent it and Query as they are here.
	Path, Query string
}

// NewRequest normalises an escaped path.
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

// maxSegments bounds the time that ** can take.
const maxSegments = 64

// readings returns each path that some server would take the request for, or none if one of them could climb.
func (r Request) readings() (paths []string) {
	once, err := url.PathUnescape(r.Path)
	if err != nil {
		return nil
	}
	// To most servers, an escaped slash is part of a name.
	inName, _ := url.PathUnescape(strings.NewReplacer("%2F", "%252F", "%2f", "%252F").Replace(r.Path))
	paths = []string{inName, once}
	if twice, err := url.PathUnescape(once); err == nil {
		paths = append(paths, twice)
	}
	for _, reading := range paths {
		if slices.Contains(strings.FieldsFunc(reading, func(c rune) bool { return strings.ContainsRune(`/\;?# `, c) }), "..") {
			return nil
		} else if strings.Count(reading, "/")+strings.Count(reading, `\`) > maxSegments || strings.ContainsFunc(reading, func(c rune) bool { return c < ' ' }) {
			return nil
		}
		segments := strings.Split(strings.ReplaceAll(reading[:strings.IndexAny(reading+"?", "?#")], `\`, "/"), "/")
		for i := range segments {
			segments[i], _, _ = strings.Cut(segments[i], ";")
		}
		paths = append(paths, strings.Join(segments, "/"))
	}
	return paths
}

func (r Rule) permits(request Request, reading string) bool {
	if (r.Method != "*" && r.Method != request.Method) || !doublestar.MatchUnvalidated(r.Path, path.Clean(reading)) {
		return false
	}
	given, err := url.ParseQuery(request.Query)
	for name, values := range r.Query {
		if err != nil || !slices.Equal(given[name], values) {
			return false
		}
	}
	// Some frameworks take the method from there.
	given, _ = url.ParseQuery(strings.ReplaceAll(request.Query, ";", "&"))
	return r.Method == "*" || !given.Has("_method")
}

// Forbids returns an entry from a list of rules that limits t, and has no rule for the request.
func (p *Policy) Forbids(t Target, request Request) (Entry, bool) {
	var limiting []Entry
	lists := map[int][]Rule{}
	for _, entry := range p.entries[Rules] {
		if r, _ := entry.value.(Rule); r.host.matches(t) {
			if lists[entry.Also] = append(lists[entry.Also], r); len(lists[entry.Also]) == 1 {
				limiting = append(limiting, entry)
			}
		}
	}
	readings := request.readings()
	for _, entry := range limiting {
		isForbidden := func(reading string) bool {
			return !slices.ContainsFunc(lists[entry.Also], func(r Rule) bool { return r.permits(request, reading) })
		}
		if readings == nil || slices.ContainsFunc(readings, isForbidden) {
			return entry, true
		}
	}
	return Entry{}, false
}
