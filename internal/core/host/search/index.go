package search

import (
	"bytes"
	"hash/maphash"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Indexes finds the index that a file belongs to, by the folders that it has been asked about. It serves for one
// search, as it notices no change.
type Indexes map[string]*Index

// Index is git's index for one work tree.
type Index struct {
	// Top is the work tree's folder, and "" outside git. Info is the status of the index file.
	Top  string
	Info hostfs.Info

	gitDir string
	repo   *gitrepo.Repo
	// entries has a hash of each entry's ID and path, from the second look-up on.
	entries map[uint64]bool
	seed    maphash.Seed
}

// For returns the index of the innermost work tree that holds a real folder.
func (known Indexes) For(dir string) *Index {
	index := known[dir]
	switch {
	case index != nil:
		return index
	case hostfs.Lstat(join(dir, ".git")).Mode != 0:
		index = &Index{}
		if gitDir := gitrepo.GitDir(dir); gitDir != "" {
			index = &Index{Top: dir, Info: hostfs.Lstat(gitDir + "/index"), gitDir: gitDir}
		}
	case dir == "/":
		index = &Index{}
	default:
		index = known.For(path.Dir(dir))
	}
	known[dir] = index
	return index
}

// Has reports whether the index has a file with this content. A command can put any name in the index, but not the
// digest of a file that it cannot read.
func (x *Index) Has(name string, content []byte) (found bool) {
	if x.Info.Mode == 0 {
		return false
	}
	rel := []byte(name[len(join(x.Top, "")):])
	if x.repo == nil {
		// Most workspaces have one file to ask about, and then the scan can stop early.
		x.repo = gitrepo.Open(gitrepo.CommonDir(x.gitDir))
		x.repo.Index(x.gitDir, func(entry gitrepo.IndexEntry) bool {
			order := bytes.Compare(entry.Path, rel)
			found = order == 0 && x.repo.IsBlob(string(entry.ID), content)
			return order < 0
		})
		return found
	}
	if x.entries == nil {
		x.entries, x.seed = map[uint64]bool{}, maphash.MakeSeed()
		x.repo.Index(x.gitDir, func(entry gitrepo.IndexEntry) bool {
			x.entries[x.hash(entry.ID, entry.Path)] = true
			return true
		})
	}
	isListed := func(id string) bool { return x.entries[x.hash([]byte(id), rel)] }
	return slices.ContainsFunc(x.repo.BlobIDs(content), isListed)
}

func (x *Index) hash(id, rel []byte) uint64 {
	return maphash.Comparable(x.seed, [2]uint64{maphash.Bytes(x.seed, id), maphash.Bytes(x.seed, rel)})
}
