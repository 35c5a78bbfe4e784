package gitrepo

import (
	"bytes"
	"strings"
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
	if commit, isCommit := r.Commit(id); isCommit {
		return r.IsStored(commit.Tree) || r.isEmptyTree(commit.Tree)
	}
	return r.IsStored(id)
}

// find walks from a commit down to a path. It returns false if an object is missing, which must not be mistaken
// for a commit that lacks the path.
func (r *Repo) find(id, rel string) (Entry, bool) {
	commit, ok := r.Commit(id)
	if !ok {
		return Entry{}, false
	}
	entry := Entry{ModeTree, commit.Tree}
	for name := range strings.SplitSeq(rel, "/") {
		if entry.Mode != ModeTree {
			return Entry{}, true
		}
		tree, ok := r.Tree(entry.ID)
		if !ok {
			return Entry{}, false
		}
		entry = tree[name]
	}
	return entry, true
}

// Tree returns a tree's entries by name, which the caller must not change. It returns false if the tree is missing or
// malformed, has a name twice, or has a name with a slash.
func (r *Repo) Tree(id string) (map[string]Entry, bool) {
	entries, isCached := r.trees.get(id)
	if isCached {
		return entries, true
	}
	data, ok := r.treeData(id)
	if !ok {
		return nil, false
	}
	entries = parseTree(data, len(id))
	if entries == nil {
		return nil, false
	}
	const costPerEntry = 64
	r.trees.put(id, entries, len(data)+costPerEntry*len(entries))
	return entries, true
}

// Lookup returns one entry of a tree, or the zero Entry if the tree lacks the name. It returns false where Tree does,
// except that it does not notice if some other name is there twice.
func (r *Repo) Lookup(tree, name string) (Entry, bool) {
	data, ok := r.treeData(tree)
	if !ok {
		return Entry{}, false
	}
	return lookUp(data, len(tree), name)
}

// isEmptyTree is true for the one object that git knows without storing it.
func (r *Repo) isEmptyTree(id string) bool { return id == r.idOf("tree", nil) }

func (r *Repo) treeData(id string) ([]byte, bool) {
	kind, data := r.Object(id)
	return data, kind == "tree" || r.isEmptyTree(id)
}

// parseTree returns nil for a tree that Tree refuses.
func parseTree(data []byte, idSize int) map[string]Entry {
	entries := map[string]Entry{}
	text := string(data) // the names and IDs share this one copy
	count := 0
	ok := scanTree(data, idSize, func(mode uint32, nameAt, nameEnd int) {
		entries[text[nameAt:nameEnd]] = Entry{mode, text[nameEnd+1:][:idSize]}
		count++
	})
	if !ok || count != len(entries) {
		return nil
	}
	return entries
}

// lookUp reads the whole tree, as a hostile one need not be sorted.
func lookUp(data []byte, idSize int, name string) (entry Entry, ok bool) {
	count := 0
	ok = scanTree(data, idSize, func(mode uint32, nameAt, nameEnd int) {
		if string(data[nameAt:nameEnd]) == name {
			entry = Entry{mode, string(data[nameEnd+1:][:idSize])}
			count++
		}
	})
	if !ok || count > 1 {
		return Entry{}, false
	}
	return entry, true
}

// scanTree visits entries of the form "MODE NAME\x00ID", and reports whether all are well formed.
func scanTree(data []byte, idSize int, visit func(mode uint32, nameAt, nameEnd int)) bool {
	for at := 0; at < len(data); {
		start, mode := at, uint32(0)
		for ; at < len(data) && data[at] >= '0' && data[at] <= '7'; at++ {
			mode = mode<<3 | uint32(data[at]-'0')
		}
		if at == start || at == len(data) || data[at] != ' ' {
			return false
		}
		at++
		end := at + bytes.IndexByte(data[at:], 0)
		if end <= at || end+idSize >= len(data) || bytes.IndexByte(data[at:end], '/') >= 0 {
			return false
		}
		visit(canonicalMode(mode), at, end)
		at = end + 1 + idSize
	}
	return true
}

// canonicalMode returns the mode that git takes any other for.
func canonicalMode(mode uint32) uint32 {
	const kindMask, regular, ownerMayRun = 0o170000, 0o100000, 0o100
	switch kind := mode & kindMask; {
	case kind == regular && mode&ownerMayRun != 0:
		return ModeProgram
	case kind == regular:
		return ModeFile
	case kind == ModeLink || kind == ModeTree:
		return kind
	}
	return ModeModule
}
