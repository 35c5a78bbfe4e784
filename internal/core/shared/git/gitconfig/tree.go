package gitconfig

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// File is a config file with the files that it includes, under any condition.
type File struct {
	// Path is "" for the settings of the environment.
	Path    string
	Entries []Entry
}

// Entry is a setting, or an include.
type Entry struct {
	Setting
	// Included is nil unless the setting is an include.
	Included *File
	// Condition is that of an includeIf. It means the same in any file, and under any HOME.
	Condition string
}

// Reader reads config files and keeps them apart, where a Loader makes one list of them.
type Reader struct {
	Home string
	// Read returns a file's content, or nil. from is the file that includes it, or "".
	Read func(name, from string) []byte
	// Real returns a path without its links.
	Real func(name string) string

	count int
}

// File reads a file.
func (r *Reader) File(name string) *File { return r.read(name, "", 0) }

// Environment returns the settings that variables make.
func (r *Reader) Environment(env Environment) *File {
	settings := fromEnvironment(env)
	if templates := env.PathVariable("GIT_TEMPLATE_DIR", ""); templates != "" {
		settings = append(settings, Setting{"init.templatedir", templates})
	}
	return r.build("", settings, 0)
}

func (r *Reader) read(name, from string, depth int) *File {
	const deepest = 10 // as in git
	r.count++
	if name == "" || depth > deepest || r.count > maxFiles {
		return &File{Path: name}
	}
	return r.build(name, Parse(r.Read(name, from)), depth)
}

func (r *Reader) build(name string, settings []Setting, depth int) *File {
	file := &File{Path: name}
	for _, s := range settings {
		entry := Entry{Setting: s}
		pattern, condition := s.Split()
		if pattern == "include.path" || (pattern == "includeif.*.path" && condition != "") {
			included := (&Loader{Home: r.Home}).Path(s.Value, path.Dir(name))
			entry.Included = r.read(included, name, depth+1)
			entry.Condition = r.anchor(condition, name)
		}
		if s.isWellFormed() {
			file.Entries = append(file.Entries, entry)
		}
	}
	return file
}

// anchor spells out the ~/ or ./ at the start of a gitdir condition.
func (r *Reader) anchor(condition, file string) string {
	kind, pattern, _ := strings.Cut(condition, ":")
	var dir string
	switch {
	case kind != "gitdir" && kind != "gitdir/i":
		return condition
	case strings.HasPrefix(pattern, "~/"):
		dir = r.Real(r.Home)
	case strings.HasPrefix(pattern, "./"):
		dir = path.Dir(r.Real(file))
	default:
		return condition
	}
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(dir)
	return kind + ":" + strings.TrimSuffix(literal, "/") + pattern[1:]
}

// isWellFormed reports whether git can read the setting back from Format.
func (s Setting) isWellFormed() bool {
	isName := func(name string) bool { return name != "" && strings.Trim(name, nameCharacters) == "" }
	section, _, hasDot := strings.Cut(s.Key, ".")
	name := s.Name()
	return hasDot && isName(section) && isName(name) && name[0] >= 'A' && !strings.ContainsAny(s.Key, "\n\x00")
}

// Name returns the last part of the key.
func (s Setting) Name() string { return s.Key[strings.LastIndexByte(s.Key, '.')+1:] }

// IsOn reports whether git takes the value for true.
func (s Setting) IsOn() bool {
	return !slices.Contains([]string{"false", "no", "off", "0", ""}, strings.ToLower(s.Value))
}

// Sourced is a setting, and the file that it stands in.
type Sourced struct {
	Setting
	File string
}

// Flatten returns the settings that git reads where holds is true of a condition, in order.
func Flatten(holds func(condition string) bool, files ...*File) (settings []Sourced) {
	for _, file := range files {
		for _, entry := range file.Entries {
			if entry.Included == nil {
				settings = append(settings, Sourced{entry.Setting, file.Path})
			} else if entry.Condition == "" || holds(entry.Condition) {
				settings = append(settings, Flatten(holds, entry.Included)...)
			}
		}
	}
	return settings
}

// Always is for Flatten, to follow every include.
func Always(string) bool { return true }

// Never is for Flatten, to follow only the includes that have no condition.
func Never(string) bool { return false }

// Repository is what conditions are judged by.
type Repository struct {
	GitDir string
	// URLs are those of its remotes.
	URLs []string
}

// Holds judges a condition. One on the branch is false, as that changes during a run.
func (r Repository) Holds(condition string) bool {
	if pattern, isURL := strings.CutPrefix(condition, "hasconfig:remote.*.url:"); isURL {
		return slices.ContainsFunc(r.URLs, func(url string) bool {
			matched, _ := doublestar.Match(pattern, url)
			return matched
		})
	}
	return (&Loader{GitDir: r.GitDir}).conditionHolds(condition, "")
}

// MayHold is Holds on any branch.
func (r Repository) MayHold(condition string) bool {
	return strings.HasPrefix(condition, "onbranch:") || r.Holds(condition)
}
