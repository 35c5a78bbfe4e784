package gitrepo

import (
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	// Head names the ref that is checked out.
	Head = "HEAD"
	// Symbolic starts the value of a ref that points to another ref.
	Symbolic = "ref: "
	// Broken is the value of a ref whose file git could not read.
	Broken = "broken"
	// PackedRefs is the file that lists refs which have no file of their own.
	PackedRefs = "packed-refs"
)

// Ref is a branch, a tag, HEAD, any other ref, or a single stash.
type Ref struct {
	Name string
	// Value is an object's ID in hex, or starts with Symbolic, or is Broken. For a stash, it is the Details of the
	// stash's LogEntry.
	Value string
}

// Target returns the object that the ref keeps alive, in hex, or "".
func (r Ref) Target() string {
	if IsHexID(r.Value) { // first, as an ordinary ref can be named like a stash
		return r.Value
	}
	if commit, isStash := strings.CutPrefix(r.Name, Stash); isStash && r.Value != "" {
		return commit
	}
	return ""
}

// IsRefName reports whether git accepts a name for a ref. Such a name is also a path that stays inside the git
// directory.
func IsRefName(name string) bool {
	if name == Head {
		return true
	}
	isForbidden := func(r rune) bool { return r <= ' ' || strings.ContainsRune("\x7f~^:?*[\\", r) }
	if !strings.HasPrefix(name, "refs/") || strings.HasSuffix(name, ".") || strings.ContainsFunc(name, isForbidden) {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return !strings.Contains(name, "..") && !strings.Contains(name, "@{")
}

// RefStore reads the refs of one git directory. A linked worktree has its own store, for its HEAD.
type RefStore struct {
	// IDSize is the size of an object's ID, in bytes.
	IDSize int
	// IsReftable says that the refs are in reftables, and not in loose files and PackedRefs.
	IsReftable bool

	dir string
	// maxBytes bounds PackedRefs, or all tables together.
	maxBytes int64
	// These cache PackedRefs, for as long as the file's status stays packedInfo.
	packedInfo    hostfs.Info
	packed        map[string]string
	packedIsValid bool
}

// OpenRefs reads only the repository's config.
func OpenRefs(gitDir string) *RefStore {
	config, _ := hostfs.ReadFile(CommonDir(gitDir)+"/config", gitconfig.MaxFileSize)
	store := &RefStore{dir: gitDir, maxBytes: maxRefs, IDSize: IDSizeFromConfig(config), packedIsValid: true}
	for _, setting := range gitconfig.Parse(config) {
		if setting.Key == "extensions.refstorage" {
			store.IsReftable = setting.Value == "reftable"
		}
	}
	return store
}

// All returns the refs sorted by name, and then the stashes, oldest first.
func (s *RefStore) All() (refs []Ref) {
	values := s.under("refs/")
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if name != StashRef {
			refs = append(refs, Ref{name, values[name]})
		}
	}
	return append(refs, s.Stashes()...)
}

// under returns the values of HEAD and of the refs whose names start with prefix.
func (s *RefStore) under(prefix string) map[string]string {
	values := map[string]string{}
	if s.IsReftable {
		values = s.readStack().Refs
	} else {
		maps.Copy(values, s.Packed())
		for _, file := range s.looseFiles(prefix) {
			name := file[len(s.dir)+1:]
			values[name] = s.readLoose(name)
		}
	}
	maps.DeleteFunc(values, func(name, value string) bool {
		return value == "" || !IsRefName(name) || (name != Head && !strings.HasPrefix(name, prefix))
	})
	return values
}

// looseFiles returns the paths of HEAD and of the files in the folder prefix.
func (s *RefStore) looseFiles(prefix string) []string {
	isFile := func(_ string, entry fs.DirEntry) (match, descend bool) { return !entry.IsDir(), true }
	files, _ := hostfs.Walk(s.dir+"/"+prefix, isFile)
	return append(files, s.dir+"/"+Head)
}

// Get returns a ref's value, or "". It does not find single stashes.
func (s *RefStore) Get(name string) string {
	if s.IsReftable {
		return s.readStack().Refs[name]
	}
	if value := s.readLoose(name); value != "" {
		return value
	}
	return s.Packed()[name]
}

// HeadCommit returns the commit that is checked out, in hex, or "".
func (s *RefStore) HeadCommit() string {
	value := s.Get(Head)
	if branch, isSymbolic := strings.CutPrefix(value, Symbolic); isSymbolic {
		value = OpenRefs(CommonDir(s.dir)).Get(branch)
	}
	return Ref{Head, value}.Target()
}

// IsCorrupt reports whether git could not open the store at all.
func (s *RefStore) IsCorrupt() bool {
	head := s.readLoose(Head)
	if head == "" || (head == Broken && !s.IsReftable) {
		return true
	}
	if s.IsReftable {
		return !s.readStack().IsValid
	}
	s.Packed() // renews packedIsValid
	return !s.packedIsValid
}

// readLoose returns the value in a ref's own file, or "".
func (s *RefStore) readLoose(name string) string {
	data, err := hostfs.ReadFile(s.dir+"/"+name, maxSmallFile)
	if err != nil {
		return "" // the name is absent, or is a folder's
	}
	text := strings.TrimSpace(string(data))
	if target, isSymbolic := strings.CutPrefix(text, "ref:"); isSymbolic && IsRefName(strings.TrimSpace(target)) {
		return Symbolic + strings.TrimSpace(target)
	}
	if end := strings.IndexAny(text, " \t\r\n\x00"); end >= 0 {
		text = text[:end] // git ignores what follows an ID
	}
	if IsHexID(text) {
		return strings.ToLower(text)
	}
	return Broken
}

// Packed returns the values in PackedRefs, by name. The caller must not change the map.
func (s *RefStore) Packed() map[string]string {
	file := s.dir + "/" + PackedRefs
	if info := hostfs.Lstat(file); info != s.packedInfo {
		data, _ := hostfs.ReadFile(file, s.maxBytes)
		s.packedInfo = info
		s.packed, s.packedIsValid = parsePacked(string(data))
	}
	return s.packed
}

// parsePacked parses PackedRefs, and reports whether git would accept the file.
func parsePacked(text string) (refs map[string]string, isValid bool) {
	refs = map[string]string{}
	isValid = text == "" || strings.HasSuffix(text, "\n")
	for line := range strings.Lines(text) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if IsHexID(id) && IsRefName(name) {
			refs[name] = id
		} else if !IsHexID(strings.TrimPrefix(id, "^")) && !strings.HasPrefix(line, "# pack-refs") {
			isValid = false
		}
	}
	return refs, isValid
}
