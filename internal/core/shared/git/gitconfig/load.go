package gitconfig

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// MaxFileSize bounds a config file.
const MaxFileSize = 1 << 20

const maxFiles = 256 // a file may include itself

// Loader reads config files along with those that they include.
type Loader struct {
	Home string
	// Homes has users' home folders by user name. It is for use in a sandbox, whose /etc/passwd is not the host's.
	Homes map[string]string
	// GitDir is what includeIf "gitdir:" conditions are matched against. All other conditions count as false.
	GitDir string
	// EveryInclude follows includes whatever their condition.
	EveryInclude bool
	// Known has the text to take for some files, by clean path. It is for use in a sandbox, which cannot see them.
	Known map[string]string

	Settings []Setting
	Files    []string // each file that was tried, present or not
}

// Folders says where a user's files are.
type Folders interface {
	PathVariable(name, inHome string) string
	XDG(kind, name string) string
}

// User loads the user's own config.
func User(folders Folders, gitDir string) Loader {
	l := Loader{Home: folders.PathVariable("HOME", ""), GitDir: gitDir}
	files := []string{folders.XDG("CONFIG", "git/config"), folders.PathVariable("", ".gitconfig")}
	if global := folders.PathVariable("GIT_CONFIG_GLOBAL", ""); global != "" {
		files = []string{global}
	}
	for _, file := range files {
		if file != "" {
			l.Load(file)
		}
	}
	return l
}

// Load adds a file's settings. A file that cannot be read has none.
func (l *Loader) Load(file string) {
	if len(l.Files) >= maxFiles {
		return
	}
	l.Files = append(l.Files, file)
	if text, isKnown := l.Known[path.Clean(file)]; isKnown {
		l.Add(Parse([]byte(text)), path.Dir(file))
	} else if data, err := hostfs.ReadFile(file, MaxFileSize); err == nil {
		l.Add(Parse(data), path.Dir(file))
	}
}

// Add adds settings as if they stood in a file in dir.
func (l *Loader) Add(settings []Setting, dir string) {
	for _, setting := range settings {
		condition, conditional := strings.CutPrefix(setting.Key, "includeif.")
		condition, isPath := strings.CutSuffix(condition, ".path")
		if setting.Key == "include.path" || (conditional && isPath && l.conditionHolds(condition, dir)) {
			l.Load(l.Path(setting.Value, dir))
		} else {
			l.Settings = append(l.Settings, setting)
		}
	}
}

// Values returns all values of a key, in order.
func (l *Loader) Values(key string) []string {
	var values []string
	for _, setting := range l.Settings {
		if setting.Key == key {
			values = append(values, setting.Value)
		}
	}
	return values
}

// Paths is Values for a key that names a file.
func (l *Loader) Paths(key string) (names []string) {
	for _, value := range l.Values(key) {
		names = append(names, PossiblePaths(value)...)
	}
	return names
}

// PossiblePaths returns the paths that a value may name. A recent git strips the prefix ":(optional)", while an older
// git takes it as part of the name.
func PossiblePaths(value string) []string {
	if name, isMarked := strings.CutPrefix(value, ":(optional)"); isMarked {
		return []string{value, name}
	}
	return []string{value}
}

// Path expands ~ and ~user in a path from a config file, and makes a relative path start at dir.
func (l *Loader) Path(value, dir string) string {
	if named, ok := strings.CutPrefix(value, "~"); ok {
		user, rest, _ := strings.Cut(named, "/")
		if home, found := l.homeOf(user); found {
			return home + "/" + rest
		}
	}
	if path.IsAbs(value) {
		return value
	}
	return dir + "/" + value
}

func (l *Loader) homeOf(user string) (home string, found bool) {
	if user == "" {
		return l.Home, true
	}
	if home, found = l.Homes[user]; found {
		return home, true
	}
	const homeField = 5
	accounts, _ := hostfs.ReadFile("/etc/passwd", 16<<20)
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(line, ":"); len(fields) > homeField+1 && fields[0] == user {
			return fields[homeField], true
		}
	}
	return "", false
}

// conditionHolds evaluates the condition of an includeIf in a config file that lies in dir.
func (l *Loader) conditionHolds(condition, dir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if l.EveryInclude || l.GitDir == "" || (kind != "gitdir" && kind != "gitdir/i") {
		return l.EveryInclude
	}
	if strings.HasPrefix(pattern, "~/") || strings.HasPrefix(pattern, "./") {
		pattern = l.Path(strings.TrimPrefix(pattern, "./"), dir)
	} else if !path.IsAbs(pattern) {
		pattern = "/**/" + pattern
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	gitDir := l.GitDir
	if kind == "gitdir/i" {
		pattern, gitDir = strings.ToLower(pattern), strings.ToLower(gitDir)
	}
	matched, err := doublestar.Match(pattern, gitDir)
	return matched && err == nil
}

// AbsolutePath returns the path that a setting's value names for a user with that home, or "" if it is relative.
func AbsolutePath(value, home string) string {
	name := (&Loader{Home: home}).Path(value, ".")
	if !path.IsAbs(name) {
		return ""
	}
	return name
}
