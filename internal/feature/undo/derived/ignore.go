package derived

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	maxIgnoreFile = 1 << 20
	// Matching takes exponential time in the number of stars.
	maxStars = 6
)

// isIgnored reports whether the .gitignore files of a work tree match a folder. When in doubt it returns false, so
// that the folder is saved.
func isIgnored(top, folder string) bool {
	for dir := path.Dir(folder); len(dir) >= len(top); dir = path.Dir(dir) {
		data, _ := hostfs.ReadFile(dir+"/.gitignore", maxIgnoreFile)
		if ignored, isNamed := lastMatch(string(data), folder[len(dir)+1:]); isNamed {
			return ignored
		}
	}
	return false
}

// lastMatch finds the last line of a .gitignore that matches a folder. rel is the folder's path from that file.
func lastMatch(text, rel string) (ignored, isNamed bool) {
	// Git has no alternatives in braces.
	literal := strings.NewReplacer("{", `\{`, "}", `\}`)
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		pattern, isException := strings.CutPrefix(strings.TrimRight(line, " \r\n"), "!")
		pattern = strings.TrimSuffix(pattern, "/")
		if line[0] == '#' || pattern == "" {
			continue
		}
		if strings.Count(pattern, "*") > maxStars {
			// The pattern is too costly to match, so assume the answer that has the folder saved.
			ignored, isNamed = ignored && !isException, isNamed || isException
			continue
		}
		subject := rel
		if !strings.Contains(pattern, "/") {
			subject = path.Base(rel)
		} else if strings.HasSuffix(pattern, "/**") {
			pattern += "/*" // the pattern matches what is in a folder, and not the folder itself
		}
		if matches, _ := doublestar.Match(literal.Replace(strings.TrimPrefix(pattern, "/")), subject); matches {
			ignored, isNamed = !isException, true
		}
	}
	return ignored, isNamed
}
