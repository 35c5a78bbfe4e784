package paths

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// GlobCharacters make a name a pattern.
const GlobCharacters = `*?[{\`

// Covers reports whether a glob, which starts at root, names the clean, absolute path or one of its parents.
func Covers(root, glob, name string) bool {
	if !Within(name, root) && root != "" && !strings.Contains(glob, "..") {
		return false // the usual case, which needs no allocation
	}
	if Within(name, path.Join(root, glob)) {
		return true
	}
	if glob == "" || name == root || !Within(name, root) {
		return false
	}
	for rel := strings.TrimPrefix(name[len(root):], "/"); rel != "."; rel = path.Dir(rel) {
		if doublestar.MatchUnvalidated(glob, rel) {
			return true
		}
	}
	return false
}

// Within reports whether name is dir or lies beneath it. Both are clean and absolute.
func Within(name, dir string) bool {
	return dir == "/" || (strings.HasPrefix(name, dir) && (len(name) == len(dir) || name[len(dir)] == '/'))
}

// Spell returns the pattern that names exactly one clean, absolute path.
// The pattern starts at the workspace if the path lies there.
func Spell(name, workspace string) string {
	if name == workspace {
		return "."
	}
	if Within(name, workspace) && workspace != "/" {
		name = name[len(workspace)+1:]
		if strings.ContainsAny(name[:1], "~$-") { // or it would read as a home, a variable or a flag
			name = "./" + name
		}
	}
	var spelled []byte
	for _, c := range []byte(name) {
		if strings.IndexByte(GlobCharacters+"]}", c) >= 0 {
			spelled = append(spelled, '\\')
		}
		spelled = append(spelled, c)
	}
	return string(spelled)
}

// Unspell returns the text that a pattern from Spell stands for.
func Unspell(pattern string) string { return strings.NewReplacer(`\\`, `\`, `\`, "").Replace(pattern) }
