package protect

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Git checks a path when it adds the path to the index, and trusts it from then on. So a forged index can make
// `git status` enter any repository on the host, and make a checkout write any file.

const (
	indexReason = "git on the host acts on the paths that it lists"
	// RerereFile lists files that `git commit` copies into the repository, through any link.
	RerereFile = "MERGE_RR"
)

// MaxSize returns the most bytes that are read to judge a file of that class.
func (c Class) MaxSize() int64 {
	switch {
	case c == Index || c == Free:
		return gitrepo.MaxIndex
	case c.GoesByContent():
		return gitconfig.MaxFileSize
	}
	return gitrepo.MaxObject
}

func isIndexName(name string) bool {
	const shared = "sharedindex."
	isShared := len(name) > len(shared) && strings.EqualFold(name[:len(shared)], shared)
	return isShared || strings.EqualFold(name, "index")
}

func (r *Rules) checkIndex(name string, data []byte) error {
	if strings.EqualFold(path.Base(name), RerereFile) {
		if len(data) > 0 {
			return errors.New(indexReason + "; switch rerere off")
		}
		return nil
	}
	idSize := r.idSize(parent(name))
	if hasOffsetTable(data, idSize) {
		return errors.New("an index with an offset table cannot be checked; set index.recordOffsetTable to false")
	}
	var unsafe error
	err := gitrepo.ScanIndex(bytes.NewReader(data), idSize, func(entry gitrepo.IndexEntry) bool {
		if !isTrackable(entry.Path) {
			unsafe = fmt.Errorf("it lists %.200s, which is not a path in the work tree", entry.Path)
		}
		return unsafe == nil
	})
	if err != nil {
		return errors.New(indexReason + ", and this is not a well-formed one")
	}
	return unsafe
}

// hasOffsetTable reports whether git could start to read entries at offsets of the file's choosing. Git finds the
// table through the last extension, EOIE. It writes EOIE with the repository's hash, but reads it as if the hash were
// SHA-1, so both places are checked.
func hasOffsetTable(index []byte, idSize int) bool {
	const fixedPart = 12
	return slices.ContainsFunc([]int{idSize, gitrepo.IDSizeFromConfig(nil)}, func(sumSize int) bool {
		at := len(index) - idSize - sumSize - fixedPart
		return at > 0 && bytes.HasPrefix(index[at:], []byte("EOIE"))
	}) && bytes.Contains(index, []byte("IEOT"))
}

// isTrackable allows the empty names of a split index, and the final slash of a sparse one.
func isTrackable(name []byte) bool {
	for rest := name; len(rest) > 0; {
		var part []byte
		part, rest, _ = bytes.Cut(rest, []byte{'/'})
		if len(part) == 0 {
			return false
		}
		if part[0] == '.' && (string(part) == "." || string(part) == ".." || isDotGit(string(part))) {
			return false
		}
	}
	return true
}

// idSize returns the size of the hashes in a git directory's index. An index can be harmless when read with one size
// and harmful with the other, so the size must not change.
func (r *Rules) idSize(gitDir string) int {
	if exists(r.currentPath(gitDir) + "/commondir") {
		gitDir = gitrepo.CommonDir(gitDir)
	}
	return gitrepo.Open(r.currentPath(gitDir)).IDSize()
}

// indexFiles lists the indexes that are read under a git directory's config.
func indexFiles(gitDir string) (names []string) {
	dirs := []string{gitDir}
	trees, _, _ := hostfs.List(gitDir+"/worktrees", 0)
	for _, tree := range trees {
		dirs = append(dirs, gitDir+"/worktrees/"+tree.Name())
	}
	for _, dir := range dirs {
		entries, _, _ := hostfs.List(dir, 0)
		for _, entry := range entries {
			if isIndexName(entry.Name()) {
				names = append(names, dir+"/"+entry.Name())
			}
		}
	}
	return names
}

// checkHashSize refuses new content for a config or commondir file that would change how an index is read.
func (r *Rules) checkHashSize(name string, class Class, data []byte) error {
	gitDir, size := parent(name), 0
	switch {
	case class == CommonDir:
		size = gitrepo.Open(gitrepo.CommonDir(gitDir)).IDSize()
	case class == Config && strings.EqualFold(path.Base(name), "config"):
		size = gitrepo.IDSizeFromConfig(data)
	default:
		return nil
	}
	if (size != r.idSize(gitDir) || size != gitrepo.Open(gitDir).IDSize()) && len(indexFiles(gitDir)) > 0 {
		return errors.New("it would change how git reads the index")
	}
	return nil
}

// outlivedIndexes returns the indexes that must be removed before a config or commondir file is, as git would then
// read them with another hash size.
func (r *Rules) outlivedIndexes(name string, class Class) []string {
	gitDir, usual := parent(name), gitrepo.IDSizeFromConfig(nil)
	if class != Config && class != CommonDir {
		return nil
	}
	if r.idSize(gitDir) == usual && gitrepo.Open(gitDir).IDSize() == usual {
		return nil
	}
	return indexFiles(gitDir)
}
