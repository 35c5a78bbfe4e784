// Package gitrepo reads a repository's refs, objects and index without running git. It never writes.
//
// The repository is hostile: every size is bounded, and every object is checked against its hash.
//
// Start with repo.go. tips.go, commit.go and tree.go read the history, staged.go says what an index brings in, and
// indexwrite.go encodes an index for others to write. verify.go finds forged objects. The other files each parse one of
// git's formats.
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

// The bounds on what is read, in bytes.
const (
	MaxObject = 16 << 20
	MaxIndex  = 512 << 20

	maxPath = 32 << 10
	maxRefs = 256 << 20
	// maxSmallFile is for files that hold only a few names, such as a loose ref or a .git file.
	maxSmallFile = 1 << 20
)

// Repo is a repository's common directory: the git directory that all of its worktrees share.
//
// An object's ID is a string of the hash's raw bytes, except where a comment says that it is in hex.
// A Repo is not safe for concurrent use.
type Repo struct {
	dir     string
	newHash func() hash.Hash
	idSize  int
	objectStore
}

// Open reads only the repository's config.
func Open(commonDir string) *Repo {
	r := &Repo{dir: commonDir, newHash: sha1.New, idSize: sha1.Size}
	config, _ := hostfs.ReadFile(commonDir+"/config", gitconfig.MaxFileSize)
	if IDSizeFromConfig(config) == sha256.Size {
		r.newHash, r.idSize = sha256.New, sha256.Size
	}
	return r
}

// IDSizeFromConfig returns the size of object IDs in a repository that has the given config file.
func IDSizeFromConfig(config []byte) int {
	last := map[string]string{}
	for _, setting := range gitconfig.Parse(config) {
		last[setting.Key] = setting.Value
	}
	if last["core.repositoryformatversion"] == "1" && last["extensions.objectformat"] == "sha256" {
		return sha256.Size
	}
	return sha1.Size
}

// GitDir returns the real path of a work tree's git directory, or "". The .git at the top of the work tree is
// either that directory, or a file that points to it.
func GitDir(top string) string {
	place := hostfs.Resolve(top + "/.git")
	if place.Mode.IsDir() {
		return place.Path
	}
	data, _ := hostfs.ReadFile(place.Path, maxSmallFile)
	target, isPointer := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), "gitdir: ")
	if !isPointer {
		return ""
	}
	if !path.IsAbs(target) {
		target = top + "/" + target
	}
	return hostfs.Resolve(target).Path
}

// CommonDir returns the repository that a linked worktree's git directory belongs to. Any other git directory is
// its own common directory.
func CommonDir(gitDir string) string {
	if parent := path.Dir(gitDir); path.Base(parent) == "worktrees" {
		return path.Dir(parent)
	}
	return gitDir
}

// Dir returns the common directory, as it was given to Open.
func (r *Repo) Dir() string { return r.dir }

// IDSize returns the size of an object's ID, in bytes.
func (r *Repo) IDSize() int { return r.idSize }

// idOf returns the ID that git gives to an object.
func (r *Repo) idOf(kind string, data []byte) string {
	sum := r.newHash()
	sum.Write([]byte(kind + " " + strconv.Itoa(len(data)) + "\x00"))
	sum.Write(data)
	return string(sum.Sum(nil))
}

// IsBlob reports whether checking out the blob id gives data, with either LF or CRLF line ends.
func (r *Repo) IsBlob(id string, data []byte) bool { return slices.Contains(r.BlobIDs(data), id) }

// BlobIDs returns the ID of data as a blob and then, if data has CRLF line ends, its ID with LF in their place.
func (r *Repo) BlobIDs(data []byte) []string {
	ids := []string{r.idOf("blob", data)}
	if bytes.Contains(data, []byte("\r\n")) {
		ids = append(ids, r.idOf("blob", bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))))
	}
	return ids
}

// FromHex returns the raw form of an ID, or "" if text is not hex.
func FromHex(text string) string {
	id, err := hex.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(id)
}

// IsHexID reports whether text is a SHA-1 or a SHA-256 in hex.
func IsHexID(text string) bool {
	_, err := hex.DecodeString(text)
	return err == nil && (len(text) == 2*sha1.Size || len(text) == 2*sha256.Size)
}

// ConfigFiles returns a git directory's own config files, in the order that git reads them. Either may be absent.
func ConfigFiles(gitDir string) []string {
	return []string{CommonDir(gitDir) + "/config", gitDir + "/config.worktree"}
}
