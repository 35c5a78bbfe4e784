package policy

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Path is a path pattern. It covers what it names and all beneath that.
type Path struct {
	// Root is absolute and literal. It is kept apart from Glob because the
	// workspace's own path may hold characters such as '['.
	Root string
	Glob string // relative to Root; "" for a literal path
	// except lists places beneath that a denial leaves alone. Only srt's
	// allowRead makes these, and only against its own file's denyRead.
	except *[]Path
}

const (
	maxPath = 4096
	// The time to match a glob grows exponentially with these two.
	maxAlternatives = 256
	maxDoubleStars  = 4
)

func parsePath(base Base, _, text string) (any, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New(`the path is empty; write "." for the workspace`)
	}
	if len(text) > maxPath {
		return nil, fmt.Errorf("the path is over the limit of %d bytes", maxPath)
	}
	root, rest, err := splitAnchor(base, text)
	if err != nil {
		return nil, err
	}
	rest = path.Clean("./" + rest)
	for rest == "**" || strings.HasSuffix(rest, "/**") {
		rest = path.Dir(rest)
	}
	for rest != "" {
		segment, tail, _ := strings.Cut(rest, "/")
		name, isLiteral := unescape(segment)
		if !isLiteral {
			break
		}
		root = path.Join(root, name)
		rest = tail
	}
	if !doublestar.ValidatePattern(rest) {
		return nil, fmt.Errorf(`%q is not a valid glob; close each [ and {, or escape it with \`, text)
	}
	return Path{Root: root, Glob: rest}, checkGlob(rest, text)
}

// withoutStraySpaces returns the text of a path's denial with no white space around its names or a glob's alternatives.
// It returns any other entry's text as it is.
func withoutStraySpaces(entry Entry) string {
	if entry.Key != DenyRead && entry.Key != DenyWrite {
		return entry.Text
	}
	isBlank := func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }
	text := entry.Text
	separators := []string{"/"}
	if strings.Contains(text, "{") {
		separators = append(separators, "{", ",", "}")
	}
	for _, separator := range separators {
		parts := strings.Split(text, separator)
		for i, part := range parts {
			// A backslash says that the space is meant.
			if trimmed := strings.TrimFunc(part, isBlank); !strings.HasSuffix(trimmed, `\`) {
				parts[i] = trimmed
			}
		}
		text = strings.Join(parts, separator)
	}
	return text
}

func checkGlob(glob, spelled string) error {
	if alternatives(glob) > maxAlternatives || strings.Count(glob, "**") > maxDoubleStars {
		return fmt.Errorf("%q is over the limit of %d {} combinations or %d **; split it up",
			spelled, maxAlternatives, maxDoubleStars)
	}
	return nil
}

// unescape undoes paths.Spell for one name. It returns false if the name is a glob.
func unescape(segment string) (string, bool) {
	var name []byte
	for i := 0; i < len(segment); i++ {
		if segment[i] == '\\' && i+1 < len(segment) && strings.IndexByte(paths.GlobCharacters+"]}", segment[i+1]) >= 0 {
			i++
		} else if strings.IndexByte(paths.GlobCharacters, segment[i]) >= 0 {
			return "", false
		}
		name = append(name, segment[i])
	}
	return string(name), true
}

// splitAnchor returns the directory that text starts at, and the rest of text.
func splitAnchor(base Base, text string) (root, rest string, err error) {
	first, tail, _ := strings.Cut(text, "/")
	switch {
	case first == "":
		return "/", tail, nil
	case first == "~" || first == "$HOME" || first == "${HOME}":
		if base.Home == "" {
			return "", "", fmt.Errorf("%q starts at the home directory, and HOME is not set", text)
		}
		return base.Home, tail, nil
	case first[0] == '~' || first[0] == '$':
		// Taken literally, a denial such as $XDG_CONFIG_HOME/gh would deny nothing.
		return "", "", fmt.Errorf("%q: only ~ and $HOME are expanded; "+
			"write the path out, or ./%s for a name in the workspace", text, text)
	}
	return base.Workspace, text, nil
}

// alternatives bounds the number of patterns that glob's braces stand for.
func alternatives(glob string) int {
	total := 1
	for _, group := range strings.Split(glob, "{")[1:] {
		total *= strings.Count(group, ",") + 1
		if total > maxAlternatives {
			break
		}
	}
	return total
}

// String returns the absolute pattern.
func (p Path) String() string { return path.Join(p.Root, p.Glob) }

// Exceptions returns the places that this denial leaves readable.
func (p Path) Exceptions() []Path {
	if p.except == nil {
		return nil
	}
	return *p.except
}

// Covers reports whether the pattern names the clean, absolute path or one of
// its parents.
func (p Path) Covers(name string) bool { return paths.Covers(p.Root, p.Glob, name) }

func parseMap(_ Base, name, text string) (any, error) {
	for _, folder := range []string{name, text} {
		if !filepath.IsLocal(folder) || path.Clean(folder) == "." {
			return nil, fmt.Errorf("%q is not a folder inside the workspace; write it like .venv", folder)
		}
	}
	return nil, nil
}
