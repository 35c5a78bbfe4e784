package gitrepo

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

const (
	maxBranches    = 10_000
	maxCachedPaths = 256
)

// The modes of entries in an index or a tree.
const (
	ModeTree    = 0o040000
	ModeFile    = 0o100644
	ModeProgram = 0o100755
	ModeLink    = 0o120000
	ModeModule  = 0o160000
)

// Entry is what a commit holds at a path. The zero value means that the commit lacks the path.
type Entry struct {
	Mode uint32
	ID   string
}

// Snapshot notes the commits that the local branches and a detached HEAD are at now. Held goes by these commits,
// so a command gains nothing by moving a branch later.
func (r *Repo) Snapshot() {
	for name, value := range OpenRefs(r.dir).under("refs/heads/") {
		if id := (Ref{name, value}).Target(); id != "" && len(r.tips) < maxBranches {
			r.tips = append(r.tips, FromHex(id))
		}
	}
}

// Held returns the different entries that the branches of the Snapshot have at a path.
func (r *Repo) Held(rel string) []Entry {
	entries, isCached := r.onBranches[rel]
	if isCached {
		return entries
	}
	for _, tip := range r.tips {
		if entry, ok := r.find(tip, rel); ok && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	if len(r.onBranches) >= maxCachedPaths {
		clear(r.onBranches) // a command can ask about any number of paths
	}
	r.onBranches[rel] = entries
	return entries
}

// At returns what a commit, given in hex, holds at a path. The commit "" stands for an unborn branch, which holds
// nothing. At returns false if an object is missing.
func (r *Repo) At(commit, rel string) (Entry, bool) {
	if commit == "" {
		return Entry{}, true
	}
	return r.find(FromHex(commit), rel)
}

// Has reports whether the repository has an object, given in hex. For a commit, it must have the top tree too.
func (r *Repo) Has(object string) bool {
	id := FromHex(object)
	if tree, isCommit := r.tree(id)[""]; isCommit {
		return r.IsStored(tree.ID) || r.idOf("tree", nil) == tree.ID // git knows the empty tree without storing it
	}
	return r.IsStored(id)
}

// find walks from a commit down to a path. It returns false if an object is missing, which must not be mistaken
// for a commit that lacks the path.
func (r *Repo) find(commit, rel string) (Entry, bool) {
	entry := Entry{ModeTree, commit}
	// The leading slash gives an empty first name, which is the step from the commit to its top tree.
	for name := range strings.SplitSeq("/"+rel, "/") {
		if entry.Mode != ModeTree {
			return Entry{}, true
		}
		tree := r.tree(entry.ID)
		if tree == nil {
			return Entry{}, false
		}
		entry = tree[name]
	}
	return entry, true
}

// tree returns a tree's entries by name, or nil. For a commit it returns the top tree, as an entry named "".
func (r *Repo) tree(id string) map[string]Entry {
	entries, isCached := r.trees[id]
	if isCached {
		return entries
	}
	kind, data := r.Object(id)
	switch kind {
	case "commit":
		line, _, _ := bytes.Cut(bytes.TrimPrefix(data, []byte("tree ")), []byte("\n"))
		entries = map[string]Entry{"": {ModeTree, FromHex(string(line))}}
	case "tree":
		entries = parseTree(data, len(id))
	}
	r.trees[id] = entries
	return entries
}

// parseTree reads entries of the form "MODE NAME\x00ID". It returns nil for a malformed tree.
func parseTree(data []byte, idSize int) map[string]Entry {
	entries := map[string]Entry{}
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		digits, name, _ := bytes.Cut(head, []byte(" "))
		mode, err := strconv.ParseUint(string(digits), 8, 32)
		if err != nil || len(rest) < idSize {
			return nil
		}
		entries[string(name)] = Entry{uint32(mode), string(rest[:idSize])}
		data = rest[idSize:]
	}
	return entries
}
