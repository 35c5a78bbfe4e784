package gitrepo

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"sort"
	"strings"
)

// pack is a pack file with its index of version 2. The format is in git's gitformat-pack(5).
type pack struct {
	index, content io.ReaderAt
	idSize         int64
	// budget is how many more bytes the chain of deltas may inflate. It also ends a chain that loops.
	budget int
}

func (p *pack) indexBytes(at, size int64) []byte {
	data := make([]byte, size)
	_, _ = p.index.ReadAt(data, at)
	return data
}

// locate returns an object's offset in the pack file, or -1.
//
// The index has a header, 256 running counts, and then four tables: the sorted IDs, their checksums, their
// 4-byte offsets, and the 8-byte offsets that did not fit there.
func (p *pack) locate(id string) int64 {
	const idsAt, isLarge = 8 + 256*4, 1 << 31
	count := int64(binary.BigEndian.Uint32(p.indexBytes(idsAt-4, 4)))
	at, found := sort.Find(int(count), func(i int) int {
		return strings.Compare(id, string(p.indexBytes(idsAt+int64(i)*p.idSize, p.idSize)))
	})
	if !found {
		return -1
	}
	offsetsAt := idsAt + count*(p.idSize+4)
	offset := int64(binary.BigEndian.Uint32(p.indexBytes(offsetsAt+4*int64(at), 4)))
	if offset >= isLarge {
		return int64(binary.BigEndian.Uint64(p.indexBytes(offsetsAt+4*count+8*(offset-isLarge), 8)))
	}
	return offset
}

// read returns the commit or tree at an offset, with its deltas applied. For any other object, the kind is "".
func (p *pack) read(offset int64) (kind string, data []byte) {
	const commit, tree, deltaByOffset, deltaByID = 1, 2, 6, 7
	const costPerDelta = 16 << 10 // the budget then allows 4,096, and git makes no longer chain
	p.budget -= costPerDelta
	if offset < 0 || p.budget < 0 {
		return "", nil
	}
	in := bufio.NewReader(io.NewSectionReader(p.content, offset, math.MaxInt64-offset))
	first, _ := in.ReadByte()
	if first >= 0x80 {
		_, _ = binary.ReadUvarint(in) // the rest of the size
	}
	switch first >> 4 & 7 {
	case commit:
		return "commit", inflate(in)
	case tree:
		return "tree", inflate(in)
	case deltaByOffset:
		offset -= readVarint(in)
	case deltaByID:
		id := make([]byte, p.idSize)
		_, _ = io.ReadFull(in, id)
		offset = p.locate(string(id))
	default:
		return "", nil
	}
	delta := inflate(in)
	p.budget -= len(delta)
	kind, data = p.read(offset)
	return kind, applyDelta(data, delta)
}

// applyDelta builds an object from its base. It returns nil if the delta is malformed, or the result too large.
func applyDelta(base, delta []byte) (out []byte) {
	in := bytes.NewBuffer(delta)
	_, _ = binary.ReadUvarint(in) // the sizes of the base and of the result
	_, _ = binary.ReadUvarint(in)
	for in.Len() > 0 && len(out) <= MaxObject {
		op, _ := in.ReadByte()
		if op < 0x80 { // insert the next op bytes
			out = append(out, in.Next(int(op))...)
			continue
		}
		// Copy from the base. The bits of op say which bytes follow: four of the offset, then three of the size.
		var fields [8]byte
		for i := range 7 {
			if op&(1<<i) != 0 {
				fields[i], _ = in.ReadByte()
			}
		}
		from := int(binary.LittleEndian.Uint32(fields[:]))
		size := int(binary.LittleEndian.Uint32(fields[4:]))
		if size == 0 {
			size = 0x10000
		}
		if from+size > len(base) {
			return nil
		}
		out = append(out, base[from:from+size]...)
	}
	if in.Len() > 0 {
		return nil
	}
	return out
}
