// Package gitrepo reads a repository's refs, objects and index, and edits its refs and index,
// without running git. The repository is hostile: sizes are bounded, and each object is
// checked against its name.
package gitrepo

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	maxPath = 32 << 10
	// MaxObject is the largest object that is read.
	MaxObject   = 16 << 20
	maxRefs     = 256 << 20
	maxBranches = 10_000
	maxHeld     = 256
)

// Repo is a repository's common directory.
type Repo struct {
	dir     string
	newHash func() hash.Hash
	tips    []string
	trees   map[string]map[string]Entry
	held    map[string][]Entry
}

// Entry is what a commit holds at a path. The zero value is nothing.
type Entry struct {
	Mode uint32
	ID   string // binary
}

// Open reads only the repository's config.
func Open(commonDir string) *Repo {
	r := &Repo{dir: commonDir, newHash: sha1.New, trees: map[string]map[string]Entry{}, held: map[string][]Entry{}}
	data, _ := hostfs.ReadFile(commonDir+"/config", gitconfig.MaxFileSize)
	if IDSizeUnder(data) == sha256.Size {
		r.newHash = sha256.New
	}
	return r
}

// IDSizeUnder returns the size of the object names in a repository with that config.
func IDSizeUnder(config []byte) int {
	last := map[string]string{}
	for _, setting := range gitconfig.Parse(config) {
		last[setting.Key] = setting.Value
	}
	if last["core.repositoryformatversion"] == "1" && last["extensions.objectformat"] == "sha256" {
		return sha256.Size
	}
	return sha1.Size
}

// CommonDir returns the repository that a linked worktree's git directory belongs to.
func CommonDir(gitDir string) string {
	if parent := path.Dir(gitDir); path.Base(parent) == "worktrees" {
		return path.Dir(parent)
	}
	return gitDir
}

// IDSize returns the size of an object's name.
func (r *Repo) IDSize() int { return r.newHash().Size() }

func (r *Repo) name(kind string, data []byte) string {
	sum := r.newHash()
	sum.Write([]byte(kind + " " + strconv.Itoa(len(data)) + "\x00"))
	sum.Write(data)
	return string(sum.Sum(nil))
}

// IsBlob reports whether a checkout of the blob id gives data, with either line end.
func (r *Repo) IsBlob(id string, data []byte) bool {
	return r.name("blob", data) == id || r.name("blob", bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))) == id
}

// Index scans the index of one of the repository's git directories. One that
// cannot be read has no entries.
func (r *Repo) Index(gitDir string, visit func(IndexEntry) bool) {
	if file, err := hostfs.OpenRegular(gitDir + "/index"); err == nil {
		defer file.Close()
		_ = ScanIndex(file, r.IDSize(), visit)
	}
}

// Snapshot notes where the local branches and a detached HEAD are now.
func (r *Repo) Snapshot() {
	for name, value := range OpenRefs(r.dir).under("refs/heads/") {
		if id := (Ref{name, value}).Target(); id != "" && len(r.tips) < maxBranches {
			r.tips = append(r.tips, fromHex(id))
		}
	}
}

func fromHex(text string) string {
	id, err := hex.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(id)
}

// Held returns what each branch of the snapshot has at a path.
func (r *Repo) Held(rel string) []Entry {
	entries, known := r.held[rel]
	if known {
		return entries
	}
	for _, tip := range r.tips {
		if entry, ok := r.find(tip, rel); ok && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	if len(r.held) >= maxHeld {
		clear(r.held) // a command can ask about any number of paths
	}
	r.held[rel] = entries
	return entries
}

// find returns false if an object is missing: that is not the same as a branch without the path.
func (r *Repo) find(commit, rel string) (Entry, bool) {
	entry := Entry{ModeTree, commit}
	for part := range strings.SplitSeq("/"+rel, "/") {
		if entry.Mode != ModeTree {
			return Entry{}, true
		}
		tree := r.tree(entry.ID)
		if tree == nil {
			return Entry{}, false
		}
		entry = tree[part]
	}
	return entry, true
}

// tree lists a tree. A commit is listed as one entry with no name.
func (r *Repo) tree(id string) map[string]Entry {
	entries, known := r.trees[id]
	if known {
		return entries
	}
	switch kind, data := r.object(id); kind {
	case "commit":
		line, _, _ := bytes.Cut(bytes.TrimPrefix(data, []byte("tree ")), []byte("\n"))
		entries = map[string]Entry{"": {ModeTree, fromHex(string(line))}}
	case "tree":
		entries = parseTree(data, len(id))
	}
	r.trees[id] = entries
	return entries
}

func parseTree(data []byte, idSize int) map[string]Entry {
	entries := map[string]Entry{}
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		digits, name, _ := bytes.Cut(head, []byte(" "))
		mode, err := strconv.ParseUint(string(digits), 8, 32)
		if err != nil || len(rest) < idSize {
			return nil
		}
		entries[string(name)], data = Entry{uint32(mode), string(rest[:idSize])}, rest[idSize:]
	}
	return entries
}

// GitDir returns the real path of the git directory that a work tree's .git is or names, or "".
func GitDir(top string) string {
	place := hostfs.Resolve(top + "/.git")
	if place.Mode.IsDir() {
		return place.Path
	}
	data, _ := hostfs.ReadFile(place.Path, 1<<20)
	named, isPointer := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), "gitdir: ")
	if !isPointer {
		return ""
	} else if !path.IsAbs(named) {
		named = top + "/" + named
	}
	return hostfs.Resolve(named).Path
}
