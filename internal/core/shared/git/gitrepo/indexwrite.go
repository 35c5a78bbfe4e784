package gitrepo

import (
	"bytes"
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// EncodeIndex returns an index that has the entries, which must be sorted, and no extensions.
func (r *Repo) EncodeIndex(entries []IndexEntry) []byte {
	return r.appendChecksum(encodeEntries(entries))
}

func encodeEntries(entries []IndexEntry) []byte {
	version := uint32(2)
	if slices.ContainsFunc(entries, func(entry IndexEntry) bool { return entry.Flags>>16 != 0 }) {
		version = 3
	}
	out := binary.BigEndian.AppendUint32([]byte("DIRC"), version)
	out = binary.BigEndian.AppendUint32(out, uint32(len(entries)))
	for _, entry := range entries {
		out = appendEntry(out, entry, nil)
	}
	return out
}

// Marks are the flags of an index entry that tell git not to look at the file.
type Marks uint32

// The marks.
const (
	SkipWorktree    Marks = 0x4000 << 16
	AssumeUnchanged Marks = 0x8000
	BothMarks             = SkipWorktree | AssumeUnchanged
	// Differs is no flag of git's. An entry that loses its marks with it also loses its cached status, which may be
	// another version's, so that git compares the content.
	Differs Marks = 1
)

// Mark returns the index data with the marks of each file at one of the paths as marksOf says, or nil if that changes
// nothing. It leaves out conflicts, sparse folders, and entries that only a split index's shared file has.
func (r *Repo) Mark(
	gitDir string, data []byte, paths []string, marksOf func(entry Staged, cachedSize int) Marks,
) (marked []byte, err error) {
	return r.editIndex(gitDir, data, paths, func(entry *IndexEntry) bool {
		marks := marksOf(entry.staged(), int(binary.BigEndian.Uint32(entry.Stat[StatSize-4:])))
		if marks&BothMarks == Marks(entry.Flags)&BothMarks {
			return false
		}
		entry.Flags = entry.Flags&^uint32(BothMarks) | uint32(marks&BothMarks)
		if marks == Differs {
			entry.Stat = nil
		}
		return true
	})
}

// Recache is like Mark, but sets the status that is cached for each file, unless statusOf returns nil. Git takes a
// file that has the cached status for unchanged.
func (r *Repo) Recache(gitDir string, data []byte, paths []string, statusOf func(Staged) *unix.Stat_t) ([]byte, error) {
	return r.editIndex(gitDir, data, paths, func(entry *IndexEntry) bool {
		status := statusOf(entry.staged())
		if status == nil {
			return false
		}
		was := entry.Stat
		entry.Stat = nil
		for _, field := range []uint32{
			uint32(status.Ctim.Sec), uint32(status.Ctim.Nsec), uint32(status.Mtim.Sec), uint32(status.Mtim.Nsec),
			uint32(status.Dev), uint32(status.Ino), entry.Mode, status.Uid, status.Gid, uint32(status.Size),
		} {
			entry.Stat = binary.BigEndian.AppendUint32(entry.Stat, field)
		}
		return !bytes.Equal(entry.Stat, was)
	})
}

// editIndex gives edit a copy of each entry, in which to replace Flags or Stat. edit reports whether it has.
func (r *Repo) editIndex(gitDir string, data []byte, paths []string, edit func(*IndexEntry) bool) ([]byte, error) {
	index, err := r.parseIndex(gitDir, data, nil)
	if err != nil {
		return nil, err
	}
	changed := map[int]IndexEntry{} // by offset
	err = index.visitPaths(paths, func(entry *IndexEntry, own *cursor) {
		edited := *entry
		if own != nil && entry.stage() == 0 && canonicalMode(entry.Mode) != ModeTree && edit(&edited) {
			changed[own.start] = IndexEntry{Flags: edited.Flags, Stat: slices.Clone(edited.Stat)}
		}
	})
	if err != nil || len(changed) == 0 {
		return nil, err
	}
	marked := index.withEdits(changed)
	// Dropping an extension can bring to the end of the file what git would then take for an offset.
	checksum := data[len(index.body):]
	if _, err := parseIndexFile(append(marked, checksum...), r.IDSize()); err != nil {
		return nil, err
	}
	if len(bytes.Trim(checksum, "\x00")) == 0 { // index.skipHash
		return append(marked, checksum...), nil
	}
	return r.appendChecksum(marked), nil
}

// withEdits returns the body with new Flags and Stat in the entries at some offsets. That may move the later entries,
// so the extensions that hold offsets are dropped.
func (f *indexFile) withEdits(changed map[int]IndexEntry) []byte {
	const growthPerEntry = 8
	out := make([]byte, 0, len(f.body)+growthPerEntry*len(changed)+f.start.idSize)
	out = append(out, f.body[:IndexHeaderSize]...)
	binary.BigEndian.PutUint32(out[4:], max(f.start.version, 3))
	entries := f.cursor()
	for entry := entries.next(); entry != nil; entry = entries.next() {
		if edited, isChanged := changed[entries.start]; isChanged {
			entry.Flags, entry.Stat = edited.Flags, edited.Stat
			out = appendEntry(out, *entry, entries.compressedPath)
		} else {
			out = append(out, f.body[entries.start:entries.end]...)
		}
	}
	for _, ext := range f.extensions {
		if ext.name != endExtension && ext.name != blocksExtension {
			out = binary.BigEndian.AppendUint32(append(out, ext.name...), uint32(len(ext.data)))
			out = append(out, ext.data...)
		}
	}
	return out
}

// appendEntry writes version 4 if it is given a compressed path, and else version 2 or 3.
func appendEntry(out []byte, entry IndexEntry, compressedPath []byte) []byte {
	start := len(out)
	out = append(out, make([]byte, StatSize)...)
	copy(out[start:], entry.Stat)
	binary.BigEndian.PutUint32(out[start+modeOffset:], entry.Mode)
	out = append(out, entry.ID...)
	flags := uint16(entry.Flags)&^(ExtendedFlag|NameLengthMask) | uint16(min(len(entry.Path), NameLengthMask))
	more := uint16(entry.Flags >> 16)
	if more == 0 {
		out = binary.BigEndian.AppendUint16(out, flags)
	} else {
		out = binary.BigEndian.AppendUint16(out, flags|ExtendedFlag)
		out = binary.BigEndian.AppendUint16(out, more)
	}
	if compressedPath != nil {
		return append(out, compressedPath...)
	}
	out = append(out, entry.Path...)
	return append(out, make([]byte, 8-(len(out)-start)%8)...)
}

func (r *Repo) appendChecksum(body []byte) []byte {
	sum := r.newHash()
	sum.Write(body)
	return sum.Sum(body)
}
