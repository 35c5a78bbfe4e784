package gitrepo

import (
	"bytes"
	"strconv"
)

// maxTagDepth bounds a chain of tags of tags.
const maxTagDepth = 64

// Commit is what a commit's own bytes say. Grafts, replace refs and the list of shallow commits do not change it.
type Commit struct {
	Tree    string
	Parents []string
	// Time is when it was committed, in seconds since 1970, or 0 if it does not say.
	Time int64
}

// Commit reads a commit. It returns false if the object is missing, of another kind, or one that git would refuse.
func (r *Repo) Commit(id string) (Commit, bool) {
	kind, data := r.Object(id)
	if kind != "commit" {
		return Commit{}, false
	}
	return parseCommit(data, len(id))
}

// Peel follows annotated tags to a commit, and returns its ID. It returns "" if they lead to a tree or a blob. If an
// object on the way cannot be read, it returns the ID of that one.
func (r *Repo) Peel(id string) string {
	for range maxTagDepth {
		kind, data := r.Object(id)
		if kind == "tree" || kind == "blob" {
			return ""
		}
		target, _ := cutIDLine(data, "object ", len(id))
		if kind != "tag" || target == "" {
			break
		}
		id = target
	}
	return id
}

// parseCommit takes only the parents that directly follow the tree, as git does.
func parseCommit(data []byte, idSize int) (Commit, bool) {
	const parent = "parent "
	var commit Commit
	commit.Tree, data = cutIDLine(data, "tree ", idSize)
	if commit.Tree == "" {
		return Commit{}, false
	}
	for len(data) > len(parent)+2*idSize && bytes.HasPrefix(data, []byte(parent)) {
		id, rest := cutIDLine(data, parent, idSize)
		if id == "" || len(rest) == 0 {
			return Commit{}, false
		}
		commit.Parents = append(commit.Parents, id)
		data = rest
	}
	commit.Time = commitTime(data)
	return commit, true
}

// cutIDLine reads a first line that has a prefix and an ID in hex. The ID is "" if there is no such line.
func cutIDLine(data []byte, prefix string, idSize int) (id string, rest []byte) {
	end := len(prefix) + 2*idSize
	if len(data) <= end || data[end] != '\n' || string(data[:len(prefix)]) != prefix {
		return "", nil
	}
	return FromHex(string(data[len(prefix):end])), data[end+1:]
}

// commitTime reads the number after the committer's address, from the lines that follow the parents.
func commitTime(data []byte) int64 {
	author, rest, _ := bytes.Cut(data, []byte("\n"))
	committer, _, isWhole := bytes.Cut(rest, []byte("\n"))
	if !isWhole || !bytes.HasPrefix(author, []byte("author")) || !bytes.HasPrefix(committer, []byte("committer")) {
		return 0
	}
	date := bytes.TrimLeft(committer[bytes.LastIndexByte(committer, '>')+1:], " \t\r")
	digits := date[:len(date)-len(bytes.TrimLeft(date, "0123456789"))]
	seconds, _ := strconv.ParseInt(string(digits), 10, 64) // too large a number gives the largest
	return seconds
}
