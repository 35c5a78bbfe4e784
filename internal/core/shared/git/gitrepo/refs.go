package gitrepo

import (
	"encoding/hex"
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
	// Stash starts the name of a stash, which is a Ref of its own here. Its commit follows.
	Stash = stashRef + "@"
	// Symbolic starts the value of a ref that names another.
	Symbolic = "ref: "
	// Broken is the value of a ref whose file git could not read.
	Broken = "broken"

	stashRef   = "refs/stash"
	stashLog   = "logs/" + stashRef
	packedRefs = "packed-refs"
)

// Ref is a branch, a tag, HEAD or any other ref, or one stash.
type Ref struct {
	Name string
	// Value is an object's name in hex, or starts with Symbolic, or is Broken. A stash has
	// the rest of its line in the log: who made it and when, a tab, and its message.
	Value string
}

// Target returns the object that the ref keeps alive, in hex, or "".
func (r Ref) Target() string {
	if commit, isStash := strings.CutPrefix(r.Name, Stash); isStash && r.Value != "" {
		return commit
	} else if isHex(r.Value) {
		return r.Value
	}
	return ""
}

func isHex(text string) bool {
	_, err := hex.DecodeString(text)
	return err == nil && (len(text) == 40 || len(text) == 64)
}

// IsRefName reports whether git takes a name for a ref's. Such a name is also a plain path in a git directory.
func IsRefName(name string) bool {
	if name == Head {
		return true
	}
	isBarred := func(r rune) bool { return r <= ' ' || strings.ContainsRune("\x7f~^:?*[\\", r) }
	if !strings.HasPrefix(name, "refs/") || strings.HasSuffix(name, ".") || strings.ContainsFunc(name, isBarred) {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return !strings.Contains(name, "..") && !strings.Contains(name, "@{")
}

// RefStore holds the refs of one git directory. A linked worktree has one of its own, for its HEAD.
type RefStore struct {
	dir        string
	idSize     int
	isReftable bool

	// The last packed-refs that was read.
	packedInfo hostfs.Info
	packed     map[string]string
	packedIsOK bool
}

// OpenRefs reads only the repository's config.
func OpenRefs(gitDir string) *RefStore {
	config, _ := hostfs.ReadFile(CommonDir(gitDir)+"/config", gitconfig.MaxFileSize)
	store := &RefStore{dir: gitDir, idSize: IDSizeUnder(config), packedIsOK: true}
	for _, setting := range gitconfig.Parse(config) {
		if setting.Key == "extensions.refstorage" {
			store.isReftable = setting.Value == "reftable"
		}
	}
	return store
}

// HoldsRefs reports whether a file of a git directory is one that refs are read from.
func HoldsRefs(rel string) bool {
	return IsRefName(rel) || rel == packedRefs || rel == stashLog || rel == tableList || IsTable(rel)
}

// IsTable reports whether a path from a git directory is one of the tables of a reftable.
func IsTable(rel string) bool {
	return strings.HasPrefix(rel, "reftable/") && strings.HasSuffix(rel, ".ref")
}

// InFile returns the refs whose values may rest on one such file. If that can hold
// several, it also returns a test for their names, as those that it lacks are not listed.
func (s *RefStore) InFile(rel string) (refs []Ref, covers func(name string) bool) {
	switch {
	case s.isReftable || rel == packedRefs || strings.HasPrefix(rel, "reftable/"):
		return s.All(), func(string) bool { return true }
	case rel == stashRef || rel == stashLog:
		return s.Stashes(), func(name string) bool { return strings.HasPrefix(name, Stash) }
	}
	return []Ref{{rel, s.Get(rel)}}, nil
}

// All returns the refs by name, and then the stashes, oldest first.
func (s *RefStore) All() (refs []Ref) {
	values := s.under("refs/")
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if name != stashRef {
			refs = append(refs, Ref{name, values[name]})
		}
	}
	return append(refs, s.Stashes()...)
}

// under returns HEAD, and the refs in a folder.
func (s *RefStore) under(prefix string) map[string]string {
	values := map[string]string{}
	if s.isReftable {
		values = s.readStack(false).refs
	} else {
		maps.Copy(values, s.readPacked())
		isFile := func(_ string, entry fs.DirEntry) (match, descend bool) { return !entry.IsDir(), true }
		files, _ := hostfs.Walk(s.dir+"/"+prefix, isFile)
		for _, file := range append(files, s.dir+"/"+Head) {
			name := file[len(s.dir)+1:]
			values[name] = s.readLoose(name)
		}
	}
	maps.DeleteFunc(values, func(name, value string) bool {
		return value == "" || !IsRefName(name) || (name != Head && !strings.HasPrefix(name, prefix))
	})
	return values
}

// Get returns one ref's value, or "". It is not for a stash.
func (s *RefStore) Get(name string) string {
	if s.isReftable {
		return s.readStack(false).refs[name]
	} else if value := s.readLoose(name); value != "" {
		return value
	}
	return s.readPacked()[name]
}

// HeadCommit returns the commit that is checked out, in hex, or "".
func (s *RefStore) HeadCommit() string {
	value := s.Get(Head)
	if branch, isSymbolic := strings.CutPrefix(value, Symbolic); isSymbolic {
		value = OpenRefs(CommonDir(s.dir)).Get(branch)
	}
	return Ref{Head, value}.Target()
}

func (s *RefStore) readLoose(name string) string {
	const longest = 1 << 20
	file := s.dir + "/" + name
	data, err := hostfs.ReadFile(file, longest)
	if err != nil {
		return "" // a folder has that name, or nothing does
	}
	text := strings.TrimSpace(string(data))
	if target, isSymbolic := strings.CutPrefix(text, "ref:"); isSymbolic && IsRefName(strings.TrimSpace(target)) {
		return Symbolic + strings.TrimSpace(target)
	} else if isHex(text) {
		return strings.ToLower(text)
	}
	return Broken
}

func (s *RefStore) readPacked() map[string]string {
	if info := hostfs.Lstat(s.dir + "/" + packedRefs); info != s.packedInfo {
		data, _ := hostfs.ReadFile(s.dir+"/"+packedRefs, maxRefs)
		s.packedInfo = info
		s.packed, s.packedIsOK = parsePacked(string(data))
	}
	return s.packed
}

// parsePacked also reports whether git would accept the file.
func parsePacked(text string) (refs map[string]string, ok bool) {
	refs, ok = map[string]string{}, text == "" || strings.HasSuffix(text, "\n")
	for line := range strings.Lines(text) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if isHex(id) && IsRefName(name) {
			refs[name] = id
		} else if !isHex(strings.TrimPrefix(id, "^")) && !strings.HasPrefix(line, "# pack-refs") {
			ok = false
		}
	}
	return refs, ok
}

// unlogged is the value of a stash that only the ref has.
const unlogged = "not in the log"

// Stashes returns the oldest first. The list is the log of refs/stash.
func (s *RefStore) Stashes() (stashes []Ref) {
	newest := s.Get(stashRef)
	if !isHex(newest) {
		return nil
	}
	var log []logEntry
	if s.isReftable {
		log = s.readStack(true).stashLog()
	} else {
		data, _ := hostfs.ReadFile(s.dir+"/"+stashLog, maxRefs)
		log = parseLog(string(data))
	}
	// Git drops a stash from the log before it moves the ref.
	log = append(log, logEntry{to: newest, rest: unlogged})
	listed := map[string]bool{}
	for _, entry := range log {
		if !listed[entry.to] && strings.Trim(entry.to, "0") != "" {
			listed[entry.to] = true
			stashes = append(stashes, Ref{Stash + entry.to, entry.rest})
		}
	}
	return stashes
}

// logEntry is a line of a reflog. rest says who and when, and has the message after a tab.
type logEntry struct{ from, to, rest string }

func (e logEntry) String() string { return e.from + " " + e.to + " " + e.rest + "\n" }

func parseLog(text string) (log []logEntry) {
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		if len(fields) == 3 && isHex(fields[0]) && isHex(fields[1]) && fields[2] != "" {
			log = append(log, logEntry{fields[0], fields[1], fields[2]})
		}
	}
	return log
}

// IsWrecked reports whether git could not open the store at all.
func (s *RefStore) IsWrecked() bool {
	if head := s.readLoose(Head); head == "" || (head == Broken && !s.isReftable) {
		return true
	} else if s.isReftable {
		return !s.readStack(false).isWhole
	}
	s.readPacked()
	return !s.packedIsOK
}

// ChangedAt returns the latest time at which a ref can have got its value.
func (s *RefStore) ChangedAt(name string) int64 {
	files := []string{name, packedRefs}
	if s.isReftable {
		files = []string{tableList}
	} else if strings.HasPrefix(name, Stash) {
		files = []string{stashLog}
	}
	for _, file := range files {
		if info := hostfs.Lstat(s.dir + "/" + file); info.Mode != 0 {
			return info.Changed
		}
	}
	return 0
}
