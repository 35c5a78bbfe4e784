package gitrepo

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/bits"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// SharedIndex starts the name of a split index's shared file. Its checksum follows, in hex.
const SharedIndex = "sharedindex."

var errIndexOrder = errors.New("the index has entries that are out of order, repeated or without a path")

// wholeIndex is an index with the shared file that it links to, if any. The zero value is empty.
//
// The first entries of a split index have no path: in order, they stand in for the shared entries that are replaced.
// The others are added.
type wholeIndex struct {
	indexFile
	sharedName        string
	shared            indexFile
	deleted, replaced bitmap
}

// IsSharedIndex reports whether data is what a shared file of that name, without its folder, must hold. Git does not
// check this, so other content under the same name would change an index that has been judged already.
func (r *Repo) IsSharedIndex(name string, data []byte) bool {
	end := max(len(data)-r.IDSize(), 0)
	sum := r.newHash()
	sum.Write(data[:end])
	return bytes.Equal(sum.Sum(nil), data[end:]) && name == SharedIndex+hex.EncodeToString(data[end:])
}

// parseIndex reads the shared file from gitDir, unless the index known has the same one.
func (r *Repo) parseIndex(gitDir string, data []byte, known *wholeIndex) (*wholeIndex, error) {
	file, err := parseIndexFile(data, r.IDSize())
	if err != nil {
		return nil, err
	}
	index := &wholeIndex{indexFile: file}
	link := bytes.NewBuffer(file.extension(SplitExtension))
	id := string(link.Next(r.IDSize()))
	if strings.Trim(id, "\x00") == "" {
		return index, nil
	}
	index.sharedName = SharedIndex + hex.EncodeToString([]byte(id))
	if known != nil && known.sharedName == index.sharedName {
		index.shared = known.shared
	} else if index.shared, err = r.readShared(gitDir, index.sharedName); err != nil {
		return nil, err
	}
	if link.Len() == 0 {
		return index, nil
	}
	index.deleted = readBitmap(link, index.shared.start.left)
	index.replaced = readBitmap(link, index.shared.start.left)
	if index.deleted == nil || index.replaced == nil || link.Len() > 0 || index.replaced.count() > file.start.left {
		return nil, errMalformed
	}
	return index, nil
}

func (r *Repo) readShared(gitDir, name string) (indexFile, error) {
	data, err := hostfs.ReadFile(gitDir+"/"+name, MaxIndex)
	if err != nil {
		return indexFile{}, err
	}
	if !r.IsSharedIndex(name, data) {
		return indexFile{}, fmt.Errorf("%s/%s does not match its checksum", gitDir, name)
	}
	return parseIndexFile(data, r.IDSize())
}

// bitmap has a bit for each entry of a shared file.
type bitmap []uint64

func (b bitmap) has(bit uint32) bool { return int(bit/64) < len(b) && b[bit/64]>>(bit%64)&1 != 0 }

func (b bitmap) count() (count uint32) {
	for _, word := range b {
		count += uint32(bits.OnesCount64(word))
	}
	return count
}

// readBitmap reads git's EWAH format. It returns nil if that is malformed, or has a bit set at size or beyond.
//
// After the numbers of bits and of words, each marker word has a bit to repeat, for how many words to repeat it, and
// how many literal words follow. The position of the last marker comes at the end.
func readBitmap(in *bytes.Buffer, size uint32) bitmap {
	head := in.Next(8)
	if len(head) < 8 || 8*int64(binary.BigEndian.Uint32(head[4:]))+4 > int64(in.Len()) {
		return nil
	}
	words := in.Next(8 * int(binary.BigEndian.Uint32(head[4:])))
	in.Next(4)
	limit := uint64(size/64 + 1)
	out := bitmap{}
	for len(words) > 0 {
		marker := binary.BigEndian.Uint64(words)
		words = words[8:]
		run, literals := marker>>1&(1<<32-1), marker>>33
		if uint64(len(out))+run+literals > limit || literals > uint64(len(words)/8) {
			return nil
		}
		for range run {
			out = append(out, -(marker & 1))
		}
		for range literals {
			out = append(out, binary.BigEndian.Uint64(words))
			words = words[8:]
		}
	}
	if uint64(len(out)) == limit && out[limit-1]>>(size%64) != 0 {
		return nil
	}
	return out
}

// entryReader gives the entries of a whole index as git sees them, sorted by path and stage.
type entryReader struct {
	index                    *wholeIndex
	shared, replacing, added cursor
	// fromShared and fromAdded are the next entry of each side, and order says which of them was given last.
	fromShared, fromAdded *IndexEntry
	order                 int
	replacement           IndexEntry
	// source is the cursor of the entry that was given last.
	source, sharedSource *cursor
	previous             IndexEntry
	err                  error
}

func (x *wholeIndex) entries() *entryReader {
	e := &entryReader{index: x, shared: x.shared.cursor(), replacing: x.cursor(), added: x.cursor()}
	for range x.replaced.count() {
		e.added.next()
	}
	return e
}

// next returns nil at the end, or after it has set err.
func (e *entryReader) next() *IndexEntry {
	if e.order <= 0 {
		e.fromShared = e.nextShared()
	}
	if e.order >= 0 {
		e.fromAdded = e.added.next()
	}
	e.order = compareEntries(e.fromShared, e.fromAdded)
	entry := e.fromAdded
	e.source = &e.added
	if e.order < 0 {
		entry, e.source = e.fromShared, e.sharedSource
	}
	if entry == nil || e.err != nil {
		return nil
	}
	if len(entry.Path) == 0 || compareEntries(&e.previous, entry) >= 0 {
		e.err = errIndexOrder
		return nil
	}
	e.previous.Path, e.previous.Flags = append(e.previous.Path[:0], entry.Path...), entry.Flags
	return entry
}

func (e *entryReader) nextShared() *IndexEntry {
	for entry := e.shared.next(); entry != nil; entry = e.shared.next() {
		position := e.index.shared.start.left - e.shared.left - 1
		e.sharedSource = &e.shared
		if e.index.replaced.has(position) {
			e.replacement = *e.replacing.next()
			if len(e.replacement.Path) > 0 {
				e.err = errMalformed
			}
			e.replacement.Path = entry.Path
			entry, e.sharedSource = &e.replacement, &e.replacing
		}
		if !e.index.deleted.has(position) {
			return entry
		}
	}
	return nil
}

// compareEntries orders by path and stage, with nil last.
func compareEntries(a, b *IndexEntry) int {
	switch {
	case a == nil:
		return 1
	case b == nil:
		return -1
	}
	return cmp.Or(bytes.Compare(a.Path, b.Path), a.stage()-b.stage())
}
