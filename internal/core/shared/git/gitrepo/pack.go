package gitrepo

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"runtime"
	"slices"
	"sort"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The bounds on reading one object.
const (
	// maxDeltas is the length of a chain, and git makes no longer one. It also ends a chain that loops.
	maxDeltas = 4096
	// The rest are multiples of the largest object that may be read.

	// deltaFactor is for the deltas of a chain, which are in memory together.
	deltaFactor = 2
	// unpackedFactor is for all bytes that are inflated or built, in all packs that list the object.
	unpackedFactor = 32
)

// packStatus tells a pack from one that replaces it. The name has no extension.
type packStatus struct {
	name                   string
	indexInfo, contentInfo hostfs.Info
}

// packFile is a pack on disk, which is mapped at its first use.
type packFile struct {
	packStatus
	idSize                 int
	indexFile, contentFile *mapping
	pack                   pack
}

// with calls use, unless the pack cannot be read. Nothing of the pack's bytes may be kept.
func (f *packFile) with(use func(*pack)) {
	if f.contentFile == nil {
		f.indexFile, f.contentFile = mapFile(f.name+".idx"), mapFile(f.name+".pack")
		if f.indexFile == nil || f.contentFile == nil {
			f.close()
			return
		}
		f.pack = pack{f.indexFile.data, f.contentFile.data, int64(f.idSize)}
		if mapped.Load() > maxMapped {
			defer f.close()
		}
	}
	survivingFaults(func() { use(&f.pack) })
	runtime.KeepAlive(f)
}

func (f *packFile) close() {
	f.indexFile.close()
	f.contentFile.close()
	f.indexFile, f.contentFile, f.pack = nil, nil, pack{}
}

// pack is a pack file with its index of version 2. The format is in git's gitformat-pack(5).
type pack struct {
	index, content []byte
	idSize         int64
}

// The index has a header, 256 running counts, and then four tables: the sorted IDs, their checksums, their
// 4-byte offsets, and the 8-byte offsets that did not fit there.
const idsAt = 8 + 256*4

// count returns the number of objects, or 0 if the index is too short for its tables.
func (p *pack) count() int {
	if len(p.index) < idsAt || idsAt+int64(p.claimedCount())*(p.idSize+8) > int64(len(p.index)) {
		return 0
	}
	return p.claimedCount()
}

func (p *pack) claimedCount() int { return int(binary.BigEndian.Uint32(p.index[idsAt-4:])) }

func (p *pack) idAt(at int) string { return string(p.index[idsAt+int64(at)*p.idSize:][:p.idSize]) }

// position returns where an ID is among the sorted ones, or where it would be.
func (p *pack) position(id string) (at int, found bool) {
	return sort.Find(p.count(), func(i int) int { return strings.Compare(id, p.idAt(i)) })
}

// locate returns an object's offset in the pack file, or a negative number.
func (p *pack) locate(id string) int64 {
	at, found := p.position(id)
	if !found {
		return -1
	}
	return p.offsetAt(at)
}

// offsetAt is locate for a position among the sorted IDs.
func (p *pack) offsetAt(at int) int64 {
	const isLarge = 1 << 31
	count := int64(p.count())
	offsetsAt := idsAt + count*(p.idSize+4)
	largeAt := offsetsAt + 4*count
	offset := int64(binary.BigEndian.Uint32(p.index[offsetsAt+4*int64(at):]))
	if offset < isLarge {
		return offset
	}
	largeAt += 8 * (offset - isLarge)
	if largeAt+8 > int64(len(p.index)) {
		return -1
	}
	return int64(binary.BigEndian.Uint64(p.index[largeAt:]))
}

type packOffset struct {
	pack   *pack
	offset int64
}

// unpacker reads objects from packs. What it returns has yet to be checked against an ID.
type unpacker struct {
	inflater inflater
	// bases are objects that other deltas may build on.
	bases cache[packOffset, object]
	// largest bounds the size of an object.
	largest int
	// budget is how many more bytes may be inflated or built.
	budget int
	// metLimit is set when a read fails by one of the bounds, although git may be able to read the object.
	metLimit bool
}

// begin precedes the reading of an object.
func (u *unpacker) begin(largest int) {
	u.largest, u.budget, u.metLimit = largest, unpackedFactor*largest, false
}

// read returns the object at an offset, with its deltas applied.
func (u *unpacker) read(p *pack, offset int64) object {
	type delta struct {
		offset int64
		data   []byte
	}
	var chain []delta
	base, hasBase := u.bases.get(packOffset{p, offset})
	for held := 0; !hasBase; {
		record, baseOffset := u.readRecord(p, offset)
		held += len(record.data)
		if record.kind != "" {
			base = record
			u.bases.put(packOffset{p, offset}, base, len(base.data))
			break
		}
		if baseOffset < 0 {
			return object{}
		}
		if len(chain) == maxDeltas || held > deltaFactor*u.largest {
			u.metLimit = true
			return object{}
		}
		chain = append(chain, delta{offset, record.data})
		offset = baseOffset
		base, hasBase = u.bases.get(packOffset{p, offset})
	}
	for _, step := range slices.Backward(chain) {
		base.data = applyDelta(base.data, step.data, u.largest)
		u.budget -= len(base.data)
		if base.data == nil || u.budget < 0 {
			u.metLimit = u.budget < 0 || builtSize(step.data) > uint64(u.largest)
			u.budget -= u.largest // what a failed delta may have cost
			return object{}
		}
		u.bases.put(packOffset{p, step.offset}, base, len(base.data))
	}
	return base
}

// recordHead starts each record of a pack. A delta has no kind but a base. A head with neither could not be read.
type recordHead struct {
	kind string
	// size is that of the record's data, once it is inflated.
	size       uint64
	baseOffset int64
}

// recordAt returns a record's head, and the rest of the pack.
func (p *pack) recordAt(offset int64) (head recordHead, rest *bytes.Buffer) {
	const deltaByOffset, deltaByID = 6, 7
	head.baseOffset = -1
	if offset < 0 || offset >= int64(len(p.content)) {
		return head, nil
	}
	rest = bytes.NewBuffer(p.content[offset:])
	first, _ := rest.ReadByte()
	head.size = uint64(first & 0xf)
	if first >= 0x80 {
		more, _ := binary.ReadUvarint(rest)
		head.size |= min(more, math.MaxUint64>>4) << 4
	}
	kind := first >> 4 & 7
	switch kind {
	case deltaByOffset:
		head.baseOffset = offset - readVarint(rest)
	case deltaByID:
		head.baseOffset = p.locate(string(rest.Next(int(p.idSize))))
	default:
		head.kind = [8]string{1: "commit", 2: "tree", 3: "blob", 4: "tag"}[kind]
	}
	return head, rest
}

// readRecord inflates a whole object, or else a delta, which has no kind but a base. If it can read neither, there
// is no kind, and baseOffset is negative.
func (u *unpacker) readRecord(p *pack, offset int64) (record object, baseOffset int64) {
	const costPerRecord = 4 << 10
	head, rest := p.recordAt(offset)
	if head.kind == "" && head.baseOffset < 0 {
		return object{}, -1
	}
	if head.size > uint64(u.largest) || u.budget < 0 {
		u.metLimit = true
		return object{}, -1
	}
	size := int(head.size)
	u.budget -= size + costPerRecord
	// A stream can go on for ever and give nothing, so its length is bounded too.
	stream := u.inflater.open(bytes.NewReader(rest.Next(2*size + costPerRecord)))
	record.kind = head.kind
	record.data = make([]byte, size)
	if _, err := io.ReadFull(stream, record.data); err != nil {
		return object{}, -1
	}
	return record, head.baseOffset
}

// builtSize returns the size of the object that a delta builds.
func builtSize(delta []byte) uint64 {
	in := bytes.NewBuffer(delta)
	_, _ = binary.ReadUvarint(in) // the size of the base
	size, _ := binary.ReadUvarint(in)
	return size
}

// applyDelta builds an object from its base. It returns nil if the delta is malformed, or the result too large.
func applyDelta(base, delta []byte, largest int) []byte {
	in := bytes.NewBuffer(delta)
	_, _ = binary.ReadUvarint(in) // the size of the base
	total, err := binary.ReadUvarint(in)
	if err != nil || total > uint64(largest) {
		return nil
	}
	out := make([]byte, 0, total)
	for in.Len() > 0 {
		part := nextDeltaPart(in, base)
		if len(part) == 0 || len(part) > cap(out)-len(out) {
			return nil
		}
		out = append(out, part...)
	}
	if len(out) < cap(out) {
		return nil
	}
	return out
}

// nextDeltaPart reads one instruction, and returns the bytes that it adds, or nil.
func nextDeltaPart(in *bytes.Buffer, base []byte) []byte {
	op, _ := in.ReadByte()
	if op < 0x80 { // insert the next op bytes
		return in.Next(int(op))
	}
	// Copy from the base. The bits of op say which bytes follow: four of the offset, then three of the size.
	var fields [8]byte
	for i := range 7 {
		if op&(1<<i) != 0 {
			fields[i], _ = in.ReadByte()
		}
	}
	from := int64(binary.LittleEndian.Uint32(fields[:]))
	size := int64(binary.LittleEndian.Uint32(fields[4:]))
	if size == 0 {
		size = 0x10000
	}
	if from+size > int64(len(base)) {
		return nil
	}
	return base[from : from+size]
}
