package gitedit

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
)

// intentToAdd is the flag of an entry that `git add -N` made. It has no content yet.
const intentToAdd = 0x2000 << 16

// Staged is all that an index says of one path, except the cached status, which `git status` renews.
// It has a mode, flags and an object for each stage. The zero value is a path that is not listed.
type Staged string

func stagedOf(mode, flags uint32, id string) Staged {
	numbers := uint64(mode)<<32 | uint64(flags&^(gitrepo.ExtendedFlag|gitrepo.NameLengthMask))
	return Staged(binary.BigEndian.AppendUint64(nil, numbers)) + Staged(id)
}

// StagedFrom returns how an index lists a commit's entry.
func StagedFrom(e gitrepo.Entry) Staged {
	if e.Mode == 0 || e.Mode == gitrepo.ModeTree {
		return ""
	}
	return stagedOf(e.Mode, 0, e.ID)
}

func stages(repo *gitrepo.Repo, s Staged) (entries []gitrepo.IndexEntry) {
	for record := range slices.Chunk([]byte(s), 8+repo.IDSize()) {
		mode, flags := binary.BigEndian.Uint32(record), binary.BigEndian.Uint32(record[4:])
		entries = append(entries, gitrepo.IndexEntry{Mode: mode, Flags: flags, ID: record[8:]})
	}
	return entries
}

// HasBlobs reports whether the repository has the content that is staged.
func HasBlobs(repo *gitrepo.Repo, s Staged) bool {
	return !slices.ContainsFunc(stages(repo, s), func(entry gitrepo.IndexEntry) bool {
		return entry.Mode != gitrepo.ModeModule && entry.Flags&intentToAdd == 0 && !repo.IsStored(string(entry.ID))
	})
}

// Blob returns the ID of the content that is staged, in hex, or "".
func Blob(repo *gitrepo.Repo, s Staged) string {
	if entries := stages(repo, s); len(entries) > 0 {
		return hex.EncodeToString(entries[0].ID)
	}
	return ""
}

// errSplitOrSparse is the error for an index whose entries cannot be edited one by one.
var errSplitOrSparse = errors.New("it is split or sparse")

// ReadIndex returns what is staged, by path. nil stands for an index that does not exist.
func ReadIndex(repo *gitrepo.Repo, data []byte) (map[string]Staged, error) {
	listed := map[string]Staged{}
	if data == nil {
		return listed, nil
	}
	isOpaque := false
	add := func(entry gitrepo.IndexEntry) bool {
		listed[string(entry.Path)] += stagedOf(entry.Mode, entry.Flags, string(entry.ID))
		isOpaque = isOpaque || entry.Mode == gitrepo.ModeTree
		return true
	}
	extension, err := gitrepo.ScanIndexToExtension(bytes.NewReader(data), repo.IDSize(), add)
	if err == nil && (isOpaque || extension == gitrepo.SplitExtension) {
		err = errSplitOrSparse
	}
	return listed, err
}

// IndexSum returns a digest of what is staged, in little memory.
func IndexSum(repo *gitrepo.Repo, index io.Reader) (string, error) {
	sum := sha256.New()
	var line []byte
	extension, err := gitrepo.ScanIndexToExtension(index, repo.IDSize(), func(entry gitrepo.IndexEntry) bool {
		line = append(append(line[:0], stagedOf(entry.Mode, entry.Flags, string(entry.ID))...), entry.Path...)
		sum.Write(append(line, 0))
		return true
	})
	if err == nil && extension == gitrepo.SplitExtension {
		err = errSplitOrSparse
	}
	return string(sum.Sum(nil)), err
}

// MergeIndex returns an index with the changes applied. Changed paths lose their cached status, so that git compares
// them with their files again. The extensions are left out, as they are only caches.
func MergeIndex(repo *gitrepo.Repo, data []byte, changes map[string]Staged) ([]byte, error) {
	listed, err := ReadIndex(repo, data)
	if err != nil {
		return nil, err
	}
	stats := map[string]string{}
	_ = gitrepo.ScanIndex(bytes.NewReader(data), repo.IDSize(), func(entry gitrepo.IndexEntry) bool {
		if _, isChanged := changes[string(entry.Path)]; !isChanged {
			stats[string(entry.Path)] = string(entry.Stat)
		}
		return true
	})
	maps.Copy(listed, changes)
	var entries []gitrepo.IndexEntry
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		for dir := path.Dir(name); listed[name] != "" && len(dir) > 1; dir = path.Dir(dir) {
			if listed[dir] != "" {
				return nil, errors.New(dir + " would be staged as a file and as a folder")
			}
		}
		for _, entry := range stages(repo, listed[name]) {
			entry.Path, entry.Stat = []byte(name), []byte(stats[name])
			entries = append(entries, entry)
		}
	}
	return repo.EncodeIndex(entries), nil
}
