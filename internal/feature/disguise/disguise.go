// Package disguise makes the copy of a credential file that a command sees, with placeholders for its secrets. It also
// puts the real values back into what the command writes there.
//
// A reader for each format cuts a file into fields: start with field.go. judge.go and prose.go find the secret parts of
// a field, File replaces them, and restore.go undoes that. tree.go is shared by the formats that nest.
package disguise

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Setting is a secret, and the name that it has in its file.
type Setting struct{ Name, Value string }

// StandIn may give the value to show for a key, such as the placeholder of one of the run's credentials. It may be nil.
type StandIn = func(key, value string) (shown string, found bool)

// File returns what a command sees of a file, and the secrets that it leaves out.
func File(format paths.Format, original []byte, standIn StandIn) (shown []byte, hidden []Setting) {
	doc := read(format, original, standIn)
	for _, f := range doc.fields {
		for _, p := range f.parts {
			if !p.isGuess {
				hidden = append(hidden, Setting{f.title(), f.value[p.start:p.end]})
			}
		}
	}
	return doc.disguised(), hidden
}

func (doc *document) disguised() []byte {
	// If nothing is understood, an empty file is the likeliest to parse.
	if len(doc.fields) > 0 && !slices.ContainsFunc(doc.fields, func(f field) bool { return f.kind != opaque }) {
		return []byte{}
	}
	var out strings.Builder
	done := 0
	for _, f := range doc.fields {
		if len(f.parts) > 0 {
			out.WriteString(doc.text[done:f.start])
			out.WriteString(f.disguised(doc.text[f.start:f.end]))
			done = f.end
		}
	}
	return doc.encoding.encode(out.String() + doc.text[done:])
}

// disguised returns a field's text with placeholders.
func (f *field) disguised(raw string) string {
	before, inner, after := raw[:f.opening], raw[f.opening:len(raw)-f.closing], raw[len(raw)-f.closing:]
	parts, _ := f.partsIn(inner)
	escape := func(shown string) string {
		if f.escape != nil && strings.Contains(shown, "&") {
			return f.escape(shown)
		}
		return shown
	}
	return before + replaceParts(inner, parts, func(p part) string { return escape(p.shown) }) + after
}

// partsIn moves the parts from a field's value to the way that it is written. If escapes leave that in doubt, all of it
// is one part.
func (f *field) partsIn(inner string) (parts []part, ok bool) {
	const mostSearches = 8
	if inner == f.value {
		return f.parts, true
	}
	done := 0
	for _, p := range f.parts {
		text := f.value[p.start:p.end]
		at := strings.Index(inner, text)
		if f.isWhole() || len(f.parts) > mostSearches || at < done || strings.HasSuffix(inner[:at], `\`) ||
			strings.Count(inner, text) != 1 || strings.Count(f.value, text) != 1 {
			return []part{{end: len(inner), shown: f.parts[0].shown}}, false
		}
		p.start, p.end = at, at+len(text)
		parts, done = append(parts, p), p.end
	}
	return parts, true
}

func replaceParts(text string, parts []part, with func(part) string) string {
	var out strings.Builder
	done := 0
	for _, p := range parts {
		out.WriteString(text[done:p.start])
		out.WriteString(with(p))
		done = p.end
	}
	return out.String() + text[done:]
}

// title is what to call a field's secret. It never holds a secret itself.
func (f *field) title() string {
	const longest = 200
	switch {
	case f.kind == comment:
		return "a comment"
	case len(f.name) > longest || len(partsOfLabel(f.name)) > 0:
		return "a secret"
	}
	return cmp.Or(f.name, "a secret")
}

// Files implements layout.Disguiser.
type Files struct{}

// Disguise is File, without the values of the secrets.
func (Files) Disguise(format paths.Format, original []byte, standIn StandIn) (shown []byte, names []string) {
	shown, hidden := File(format, original, standIn)
	for _, setting := range hidden {
		names = append(names, setting.Name)
	}
	return shown, names
}

// Restore is like the function of that name, but a right guess at a value has the same outcome as a wrong one.
// Only a placeholder keeps a secret.
func (Files) Restore(format paths.Format, original, written []byte, standIn StandIn) ([]byte, []string) {
	return restore(format, read(format, original, standIn), original, written, standIn)
}

// Versions keeps the values that a command could not see out of a diff, which may be handed back to it.
func Versions(name string, old, data []byte) (oldShown, shown []byte) {
	format := paths.CredentialFormat(name)
	if format == paths.NoFormat {
		return old, data
	}
	oldShown, hidden := File(format, old, nil)
	if len(hidden) == 0 {
		return old, data
	}
	shown, _ = File(format, data, nil)
	return oldShown, shown
}
