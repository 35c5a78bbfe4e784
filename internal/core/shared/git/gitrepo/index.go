package gitrepo

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

// The modes of entries in an index or a tree.
const (
	ModeTree    = 0o040000
	ModeFile    = 0o100644
	ModeProgram = 0o100755
	ModeLink    = 0o120000
	ModeModule  = 0o160000
)

// IndexEntry is one tracked path. Its slices last only until the next is read.
type IndexEntry struct {
	Path, ID []byte
	Mode     uint32
	// Flags has the stage, and marks such as skip-worktree.
	Flags uint32
	stat  []byte
}

var errMalformed = errors.New("malformed git data")

// ScanIndex reads an index of version 2, 3 or 4 in path order, until visit returns false.
func ScanIndex(file io.Reader, idSize int, visit func(IndexEntry) bool) error {
	_, err := scanIndex(file, idSize, visit)
	return err
}

// scanIndex also returns the name of the first extension.
func scanIndex(file io.Reader, idSize int, visit func(IndexEntry) bool) (extension string, err error) {
	in := bufio.NewReaderSize(file, 32<<10)
	fixed := make([]byte, statSize+idSize+2)
	if _, err := io.ReadFull(in, fixed[:12]); err != nil || string(fixed[:4]) != "DIRC" {
		return "", errMalformed
	}
	version, count := binary.BigEndian.Uint32(fixed[4:]), binary.BigEndian.Uint32(fixed[8:])
	if version < 2 || version > 4 {
		return "", errMalformed
	}
	var name []byte
	for range count {
		size, err := io.ReadFull(in, fixed)
		flags := uint32(binary.BigEndian.Uint16(fixed[statSize+idSize:]))
		if flags&extendedFlag != 0 {
			if more, err := in.Peek(2); err == nil {
				flags |= uint32(binary.BigEndian.Uint16(more)) << 16
			}
			skipped, _ := in.Discard(2)
			size += skipped
		}
		// Version 4 says how much to drop from the end of the last name.
		drop := int64(len(name))
		if version == 4 {
			drop = readOffset(in)
		}
		rest, nameErr := in.ReadSlice(0)
		if err != nil || nameErr != nil || drop < 0 || drop > int64(len(name)) || len(name) > maxPath {
			return "", errMalformed
		}
		name = append(name[:int64(len(name))-drop], rest[:len(rest)-1]...)
		// Git goes by this length, and must find the same name.
		if length := int(binary.BigEndian.Uint16(fixed[statSize+idSize:]) & nameLength); length != min(len(name), nameLength) {
			return "", errMalformed
		}
		if version < 4 {
			_, _ = in.Discard(-(size + len(rest)) & 7)
		}
		if !visit(IndexEntry{name, fixed[statSize : statSize+idSize], binary.BigEndian.Uint32(fixed[modeAt:]), flags, fixed[:statSize]}) {
			return "", nil
		}
	}
	next, _ := in.Peek(4)
	return string(next), nil
}

// readOffset reads git's big-endian varint, or returns -1.
func readOffset(in io.ByteReader) int64 {
	value := int64(-1)
	for range 8 {
		b, err := in.ReadByte()
		if err != nil {
			break
		}
		if value = (value+1)<<7 | int64(b&0x7f); b < 0x80 {
			return value
		}
	}
	return -1
}
