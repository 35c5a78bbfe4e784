package gitrepo

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The layout of an index, from git's gitformat-index(5). After the header, each entry has the file's status, its
// object's ID, two or four bytes of flags, and its path.
const (
	IndexHeaderSize = 12
	StatSize        = 40
	// ExtendedFlag says that two more bytes of flags follow.
	ExtendedFlag = 0x4000
	// NameLengthMask selects the bits of the flags that hold the path's length. A longer path sets them all.
	NameLengthMask = 0xfff

	// modeOffset is where the mode is in the status.
	modeOffset = 24
	stageShift = 12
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

func (e *IndexEntry) stage() int { return int(e.Flags >> stageShift & 3) }

// IsStashIndex reports whether a name in a git directory is that of the temporary index of `git stash`.
func IsStashIndex(name string) bool {
	process, isStash := strings.CutPrefix(name, "index.stash.")
	return isStash && strings.Trim(process, "0123456789") == ""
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
	in := bufio.NewReaderSize(file, maxPath+1<<10) // room for the largest entry
	header, _ := in.Peek(IndexHeaderSize)
	decoder, err := newEntryDecoder(header, idSize)
	if err != nil {
		return "", err
	}
	_, _ = in.Discard(IndexHeaderSize)
	for decoder.left > 0 {
		data, _ := in.Peek(in.Buffered())
		size := decoder.decode(data)
		if size == 0 {
			data, _ = in.Peek(in.Size())
			size = decoder.decode(data)
		}
		if size == 0 {
			return "", errMalformed
		}
		if !visit(decoder.entry) {
			return "", nil
		}
		_, _ = in.Discard(size)
	}
	next, _ := in.Peek(4)
	return string(next), nil
}

// entryDecoder decodes the entries of one index, in order.
type entryDecoder struct {
	version uint32
	idSize  int
	// left counts the entries that are still to come.
	left  uint32
	entry IndexEntry
	// Version 4 stores a path as the number of bytes to drop from the previous path, and a new suffix.
	// compressedPath is that form, and kept counts the bytes that were not dropped.
	compressedPath []byte
	kept           int
}

func newEntryDecoder(header []byte, idSize int) (entryDecoder, error) {
	if len(header) < IndexHeaderSize || string(header[:4]) != "DIRC" {
		return entryDecoder{}, errMalformed
	}
	version := binary.BigEndian.Uint32(header[4:])
	if version < 2 || version > 4 {
		return entryDecoder{}, errMalformed
	}
	return entryDecoder{version: version, idSize: idSize, left: binary.BigEndian.Uint32(header[8:])}, nil
}

// decode reads the entry that data starts with, and returns its size. If that is cut off or malformed, it returns 0
// and changes nothing.
func (d *entryDecoder) decode(data []byte) (size int) {
	flagsAt := StatSize + d.idSize
	pathAt := flagsAt + 2
	if len(data) < pathAt+2 {
		return 0
	}
	flags := uint32(binary.BigEndian.Uint16(data[flagsAt:]))
	if flags&ExtendedFlag != 0 {
		flags |= uint32(binary.BigEndian.Uint16(data[pathAt:])) << 16
		pathAt += 2
	}
	suffix, kept := data[pathAt:], 0
	if d.version == 4 {
		drop, width := decodeVarint(suffix)
		if drop < 0 || drop > int64(len(d.entry.Path)) {
			return 0
		}
		suffix, kept = suffix[width:], len(d.entry.Path)-int(drop)
	}
	length := bytes.IndexByte(suffix, 0)
	// Git goes by the length in the flags, and not by the NUL. Both must give the same path.
	if length < 0 || kept+length > maxPath || int(flags&NameLengthMask) != min(kept+length, NameLengthMask) {
		return 0
	}
	size = len(data) - len(suffix) + length + 1
	if d.version == 4 {
		d.entry.Path = append(d.entry.Path[:kept], suffix[:length]...)
		d.compressedPath, d.kept = data[pathAt:size], kept
	} else {
		size += -size & 7 // entries are padded to a multiple of 8 bytes
		if size > len(data) {
			return 0
		}
		d.entry.Path = suffix[:length:length]
	}
	d.entry.Stat, d.entry.ID = data[:StatSize:StatSize], data[StatSize:flagsAt:flagsAt]
	d.entry.Mode, d.entry.Flags = binary.BigEndian.Uint32(data[modeOffset:]), flags
	d.left--
	return size
}

// decodeVarint returns the value of git's big-endian varint, or -1, and how many bytes it read.
func decodeVarint(data []byte) (value int64, width int) {
	data = data[:min(len(data), 8)]
	value = -1
	for i, b := range data {
		value = (value+1)<<7 | int64(b&0x7f)
		if b < 0x80 {
			return value, i + 1
		}
	}
	return -1, len(data)
}

func readVarint(in *bytes.Buffer) int64 {
	value, width := decodeVarint(in.Bytes())
	in.Next(width)
	return value
}
