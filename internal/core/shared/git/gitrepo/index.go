package gitrepo

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The layout of an index, from git's gitformat-index(5). After the header, each entry has the file's status, its
// object's ID, two or four bytes of flags, and its path.
const (
	IndexHeaderSize = 12
	StatSize        = 40
	// ModeOffset is where the mode is in the status.
	ModeOffset = 24
	// ExtendedFlag says that two more bytes of flags follow.
	ExtendedFlag = 0x4000
	// NameLengthMask selects the bits of the flags that hold the path's length. A longer path sets them all.
	NameLengthMask = 0xfff
)

// IndexEntry is one tracked path. Its slices are valid only until the next entry is read.
type IndexEntry struct {
	Path, ID []byte
	Mode     uint32
	// Flags has the merge stage, and marks such as skip-worktree. The extended flags are in the upper half.
	Flags uint32
	// Stat is the file's status, as git cached it.
	Stat []byte
}

var errMalformed = errors.New("malformed git data")

// Index scans the index of one of the repository's git directories. An index that cannot be read has no entries.
func (r *Repo) Index(gitDir string, visit func(IndexEntry) bool) {
	file, err := hostfs.OpenRegular(gitDir + "/index")
	if err != nil {
		return
	}
	defer file.Close()
	_ = ScanIndex(file, r.IDSize(), visit)
}

// ScanIndex reads an index of version 2, 3 or 4 in path order, until visit returns false.
func ScanIndex(file io.Reader, idSize int, visit func(IndexEntry) bool) error {
	_, err := ScanIndexToExtension(file, idSize, visit)
	return err
}

// ScanIndexToExtension is ScanIndex, and also returns the name of the first extension after the entries.
func ScanIndexToExtension(file io.Reader, idSize int, visit func(IndexEntry) bool) (extension string, err error) {
	in := bufio.NewReaderSize(file, 32<<10)
	flagsAt := StatSize + idSize
	fixed := make([]byte, flagsAt+2) // the part that has the same size in every entry
	if _, err := io.ReadFull(in, fixed[:IndexHeaderSize]); err != nil || string(fixed[:4]) != "DIRC" {
		return "", errMalformed
	}
	version := binary.BigEndian.Uint32(fixed[4:])
	count := binary.BigEndian.Uint32(fixed[8:])
	if version < 2 || version > 4 {
		return "", errMalformed
	}
	var name []byte
	for range count {
		size, err := io.ReadFull(in, fixed)
		flags := uint32(binary.BigEndian.Uint16(fixed[flagsAt:]))
		if flags&ExtendedFlag != 0 {
			if more, err := in.Peek(2); err == nil {
				flags |= uint32(binary.BigEndian.Uint16(more)) << 16
			}
			skipped, _ := in.Discard(2)
			size += skipped
		}
		// Version 4 stores a path as the number of bytes to drop from the previous path, and a new suffix.
		drop := int64(len(name))
		if version == 4 {
			drop = readVarint(in)
		}
		suffix, suffixErr := in.ReadSlice(0)
		if err != nil || suffixErr != nil || drop < 0 || drop > int64(len(name)) || len(name) > maxPath {
			return "", errMalformed
		}
		name = append(name[:int64(len(name))-drop], suffix[:len(suffix)-1]...)
		// Git goes by the length in the flags, and not by the NUL. Both must give the same path.
		if int(flags&NameLengthMask) != min(len(name), NameLengthMask) {
			return "", errMalformed
		}
		if version < 4 {
			_, _ = in.Discard(-(size + len(suffix)) & 7) // entries are padded to a multiple of 8 bytes
		}
		mode := binary.BigEndian.Uint32(fixed[ModeOffset:])
		entry := IndexEntry{Path: name, ID: fixed[StatSize:flagsAt], Mode: mode, Flags: flags, Stat: fixed[:StatSize]}
		if !visit(entry) {
			return "", nil
		}
	}
	next, _ := in.Peek(4)
	return string(next), nil
}

// readVarint reads git's big-endian varint, or returns -1.
func readVarint(in io.ByteReader) int64 {
	value := int64(-1)
	for range 8 {
		b, err := in.ReadByte()
		if err != nil {
			break
		}
		value = (value+1)<<7 | int64(b&0x7f)
		if b < 0x80 {
			return value
		}
	}
	return -1
}
