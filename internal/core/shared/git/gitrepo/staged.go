package gitrepo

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
	"strings"
)

// MaxIndex is the largest index that is read.
const MaxIndex = 512 << 20

const (
	statSize, modeAt = 40, 24
	// These are in an entry's flags.
	extendedFlag, nameLength = 0x4000, 0xfff
	intentToAdd              = 0x2000 << 16

	splitExtension = "link"
)

// Staged is all that an index says of one path, but for the times and inodes that `git status` renews.
// It has a mode, flags and an object for each stage. The zero value is a path that is not listed.
type Staged string

func stagedOf(mode, flags uint32, id string) Staged {
	numbers := uint64(mode)<<32 | uint64(flags&^(extendedFlag|nameLength))
	return Staged(binary.BigEndian.AppendUint64(nil, numbers)) + Staged(id)
}

// Staged returns how an index lists what a commit holds.
func (e Entry) Staged() Staged {
	if e.Mode == 0 || e.Mode == ModeTree {
		return ""
	}
	return stagedOf(e.Mode, 0, e.ID)
}

func (r *Repo) stages(s Staged) (entries []IndexEntry) {
	for record := range slices.Chunk([]byte(s), 8+r.IDSize()) {
		mode, flags := binary.BigEndian.Uint32(record), binary.BigEndian.Uint32(record[4:])
		entries = append(entries, IndexEntry{Mode: mode, Flags: flags, ID: record[8:]})
	}
	return entries
}

// HasBlobs reports whether the repository has the content that is staged.
func (r *Repo) HasBlobs(s Staged) bool {
	return !slices.ContainsFunc(r.stages(s), func(entry IndexEntry) bool {
		return entry.Mode != ModeModule && entry.Flags&intentToAdd == 0 && !r.has(string(entry.ID))
	})
}

// Blob returns the name of the content that is staged, in hex, or "".
func (r *Repo) Blob(s Staged) string {
	if stages := r.stages(s); len(stages) > 0 {
		return hex.EncodeToString(stages[0].ID)
	}
	return ""
}

// ErrOpaque is the error for an index whose entries cannot be taken one by one.
var ErrOpaque = errors.New("it is split or sparse")

// ReadIndex returns what is staged, by path. No data is an index that does not exist, and lists nothing.
func (r *Repo) ReadIndex(data []byte) (map[string]Staged, error) {
	listed := map[string]Staged{}
	if data == nil {
		return listed, nil
	}
	isOpaque := false
	extension, err := scanIndex(bytes.NewReader(data), r.IDSize(), func(entry IndexEntry) bool {
		listed[string(entry.Path)] += stagedOf(entry.Mode, entry.Flags, string(entry.ID))
		isOpaque = isOpaque || entry.Mode == ModeTree
		return true
	})
	if err == nil && (isOpaque || extension == splitExtension) {
		err = ErrOpaque
	}
	return listed, err
}

// IndexSum returns a digest of what is staged, in little memory.
func (r *Repo) IndexSum(index io.Reader) (string, error) {
	sum := sha256.New()
	var line []byte
	extension, err := scanIndex(index, r.IDSize(), func(entry IndexEntry) bool {
		line = append(append(line[:0], stagedOf(entry.Mode, entry.Flags, string(entry.ID))...), entry.Path...)
		sum.Write(append(line, 0))
		return true
	})
	if err == nil && extension == splitExtension {
		err = ErrOpaque
	}
	return string(sum.Sum(nil)), err
}

// MergeIndex returns an index with some paths staged anew, which git will compare with their files again.
// It leaves out the extensions, which are caches.
func (r *Repo) MergeIndex(data []byte, changes map[string]Staged) ([]byte, error) {
	listed, err := r.ReadIndex(data)
	if err != nil {
		return nil, err
	}
	stats := map[string]string{}
	_ = ScanIndex(bytes.NewReader(data), r.IDSize(), func(entry IndexEntry) bool {
		if _, isChanged := changes[string(entry.Path)]; !isChanged {
			stats[string(entry.Path)] = string(entry.stat)
		}
		return true
	})
	maps.Copy(listed, changes)
	out, version, count := make([]byte, 12), uint32(2), uint32(0)
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		for dir := path.Dir(name); listed[name] != "" && len(dir) > 1; dir = path.Dir(dir) {
			if listed[dir] != "" {
				return nil, errors.New(dir + " would be staged as a file and as a folder")
			}
		}
		for _, entry := range r.stages(listed[name]) {
			if entry.Flags>>16 != 0 {
				version = 3
			}
			entry.Path, entry.stat = []byte(name), []byte(stats[name])
			out = appendIndexEntry(out, entry)
			count++
		}
	}
	copy(out, "DIRC")
	binary.BigEndian.PutUint32(out[4:], version)
	binary.BigEndian.PutUint32(out[8:], count)
	sum := r.newHash()
	sum.Write(out)
	return sum.Sum(out), nil
}

func appendIndexEntry(out []byte, entry IndexEntry) []byte {
	start := len(out)
	out = append(out, make([]byte, statSize)...)
	copy(out[start:], entry.stat)
	binary.BigEndian.PutUint32(out[start+modeAt:], entry.Mode)
	out = append(out, entry.ID...)
	flags, more := uint16(entry.Flags)|uint16(min(len(entry.Path), nameLength)), uint16(entry.Flags>>16)
	if more == 0 {
		out = binary.BigEndian.AppendUint16(out, flags)
	} else {
		out = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(out, flags|extendedFlag), more)
	}
	out = append(out, entry.Path...)
	return append(out, strings.Repeat("\x00", 8-(len(out)-start)%8)...)
}
