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

// rule is one value of network.rules.
type rule struct {
	host         hostPattern
	method, path string
	query        url.Values
}

func parseRule(_ Base, host, text string) (any, error) {
	pattern, err := parseHostPattern(host, anyPort)
	if err != nil {
		return nil, err
	}
	words := append(strings.Fields(text), "", "")
	glob, query, _ := strings.Cut(words[1], "?")
	r := rule{host: pattern, method: strings.ToUpper(words[0]), path: glob}
	r.query, err = url.ParseQuery(query)
	isMethod := r.method == "*" || strings.Trim(r.method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") == ""
	if err != nil || len(words) != 4 || !isMethod || !strings.HasPrefix(glob, "/") || !doublestar.ValidatePattern(glob) {
		return nil, fmt.Errorf("%q is not a method and a path; write it like \"GET /repos/**\"", text)
	}
	if r.path != "/" {
		r.path = strings.TrimSuffix(r.path, "/")
	}
	return r, checkGlob(glob, text)
}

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

func (r rule) permits(request Request, reading string) bool {
	if (r.method != "*" && r.method != request.Method) || !doublestar.MatchUnvalidated(r.path, path.Clean(reading)) {
		return false
	}
	given, err := url.ParseQuery(request.Query)
	for name, values := range r.query {
		if err != nil || !slices.Equal(given[name], values) {
			return false
		}
	}
	// Some frameworks take the method from there.
	given, _ = url.ParseQuery(strings.ReplaceAll(request.Query, ";", "&"))
	return r.method == "*" || !given.Has("_method")
}

// HasRules reports whether network.rules limits t.
func (p *Policy) HasRules(t Target) bool {
	return slices.ContainsFunc(p.entries[Rules], func(entry Entry) bool {
		r, _ := entry.value.(rule)
		return r.host.matches(t)
	})
}

// Forbids returns an entry from a list of rules that limits t, and has no rule for the request.
func (p *Policy) Forbids(t Target, request Request) (Entry, bool) {
	var limiting []Entry
	lists := map[int][]rule{}
	for _, entry := range p.entries[Rules] {
		if r, _ := entry.value.(rule); r.host.matches(t) {
			if lists[entry.Also] = append(lists[entry.Also], r); len(lists[entry.Also]) == 1 {
				limiting = append(limiting, entry)
			}
		}
	}
	readings := request.readings()
	for _, entry := range limiting {
		isForbidden := func(reading string) bool {
			return !slices.ContainsFunc(lists[entry.Also], func(r rule) bool { return r.permits(request, reading) })
		}
		if readings == nil || slices.ContainsFunc(readings, isForbidden) {
			return entry, true
		}
	}
	return Entry{}, false
}
