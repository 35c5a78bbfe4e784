package gitrepo

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The names of an index's extensions.
const (
	// SplitExtension marks an index whose other entries are in a shared file.
	SplitExtension = "link"

	treeExtension        = "TREE"
	resolveUndoExtension = "REUC"
	sparseExtension      = "sdir"
	// These two hold offsets, from which git reads the extensions, and blocks of entries, in parallel.
	endExtension    = "EOIE"
	blocksExtension = "IEOT"

	extensionHeaderSize = 8
	maxExtensions       = 64
)

var (
	errIndexTooLarge = errors.New("the index is too large")
	errIndexOffsets  = errors.New("the index has offsets that do not match its entries")
)

// indexFile is one file of an index, in memory. Its entries are known to be well formed. The zero value is empty.
type indexFile struct {
	// body is all but the checksum at the end.
	body []byte
	// start is the decoder as it is before the first entry.
	start      entryDecoder
	extensions []extension
}

type extension struct {
	name string
	data []byte
}

// parseIndexFile refuses a file that git could read in another way. Like git, it does not verify the checksum.
func parseIndexFile(data []byte, idSize int) (file indexFile, err error) {
	if len(data) > MaxIndex {
		return file, errIndexTooLarge
	}
	file.body = data[:max(len(data)-idSize, 0)]
	file.start, err = newEntryDecoder(file.body, idSize)
	if err != nil {
		return file, err
	}
	entries := file.cursor()
	pathBytes := 0 // version 4 can make a long path from a few bytes
	for entry := entries.next(); entry != nil && pathBytes <= MaxIndex; entry = entries.next() {
		pathBytes += len(entry.Path)
	}
	if entries.left > 0 {
		return file, errMalformed
	}
	if err := file.readExtensions(file.body[entries.end:]); err != nil {
		return file, err
	}
	if !file.hasTrueEnd(entries.end) || !file.hasTrueBlocks() {
		return file, errIndexOffsets
	}
	return file, nil
}

func (f *indexFile) readExtensions(rest []byte) error {
	for len(rest) > 0 {
		if len(rest) < extensionHeaderSize || len(f.extensions) == maxExtensions {
			return errMalformed
		}
		name, size := string(rest[:4]), binary.BigEndian.Uint32(rest[4:])
		rest = rest[extensionHeaderSize:]
		if int64(size) > int64(len(rest)) {
			return errMalformed
		}
		if f.extension(name) != nil {
			return fmt.Errorf("the index has the extension %q twice", name)
		}
		f.extensions = append(f.extensions, extension{name, rest[:size]})
		rest = rest[size:]
	}
	return nil
}

// extension returns an extension's data, or nil.
func (f *indexFile) extension(name string) []byte {
	for _, ext := range f.extensions {
		if ext.name == name {
			return ext.data
		}
	}
	return nil
}

// hasTrueEnd checks the offset of the extensions. Git looks for it at a fixed distance from the file's end, where it
// may lie inside something else. It is followed by a hash, for which git has so far assumed the size of SHA-1.
func (f *indexFile) hasTrueEnd(end int) bool {
	for _, hashSize := range []int{20, f.start.idSize} {
		at := len(f.body) - hashSize - 4 - extensionHeaderSize
		if at < 0 || string(f.body[at:at+4]) != endExtension {
			continue
		}
		size, offset := binary.BigEndian.Uint32(f.body[at+4:]), binary.BigEndian.Uint32(f.body[at+8:])
		if int(size) == 4+hashSize && int(offset) != end {
			return false
		}
	}
	return true
}

// hasTrueBlocks checks that the blocks give the same entries as a read from start to end. After a version number,
// the table has an offset and a count for each block.
func (f *indexFile) hasTrueBlocks() bool {
	table := f.extension(blocksExtension)
	if table == nil {
		return true
	}
	if len(table)%8 != 4 {
		return false
	}
	entries := f.cursor()
	for table = table[4:]; len(table) > 0; table = table[8:] {
		if int(binary.BigEndian.Uint32(table)) != entries.end {
			return false
		}
		for i := range binary.BigEndian.Uint32(table[4:]) {
			if entries.next() == nil || (i == 0 && entries.kept > 0) {
				return false
			}
		}
	}
	return entries.left == 0
}

// cursor steps through the entries of one file.
type cursor struct {
	entryDecoder
	body []byte
	// start and end are the offsets of the current entry.
	start, end int
}

func (f *indexFile) cursor() cursor {
	return cursor{entryDecoder: f.start, body: f.body, end: IndexHeaderSize}
}

// next returns nil after the last entry, and at a malformed one.
func (c *cursor) next() *IndexEntry {
	if c.left == 0 {
		return nil
	}
	size := c.decode(c.body[c.end:])
	if size == 0 {
		return nil
	}
	c.start, c.end = c.end, c.end+size
	return &c.entry
}
