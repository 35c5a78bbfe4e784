package gitrepo

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"io"
	"math"
	"path"
	"sort"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// object returns no kind unless the object is found and matches its name.
func (r *Repo) object(id string) (kind string, data []byte) {
	if len(id) != r.IDSize() {
		return "", nil
	}
	for _, store := range r.stores() {
		if kind, data = readLoose(store, id); r.name(kind, data) == id {
			return kind, data
		}
		for _, name := range packsIn(store) {
			if kind, data = readPacked(name, id); r.name(kind, data) == id {
				return kind, data
			}
		}
	}
	return "", nil
}

// stores returns the repository's folder of objects, and those that it borrows from.
func (r *Repo) stores() []string {
	stores := []string{r.dir + "/objects"}
	alternates, _ := hostfs.ReadFile(stores[0]+"/info/alternates", 1<<20)
	for line := range strings.Lines(string(alternates)) {
		if line = strings.TrimSpace(line); !path.IsAbs(line) {
			line = stores[0] + "/" + line
		}
		stores = append(stores, line)
	}
	return stores
}

// packsIn returns their paths, with no extension.
func packsIn(store string) (names []string) {
	files, _, _ := hostfs.List(store+"/pack", 0)
	for _, file := range files {
		if name, isIndex := strings.CutSuffix(file.Name(), ".idx"); isIndex {
			names = append(names, store+"/pack/"+name)
		}
	}
	return names
}

func inflate(in io.Reader) []byte {
	stream, err := zlib.NewReader(in)
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(stream, MaxObject))
	return data
}

func readLoose(store, id string) (kind string, data []byte) {
	file, err := hostfs.OpenRegular(loosePath(store, id))
	if err != nil {
		return "", nil
	}
	defer file.Close()
	head, data, _ := bytes.Cut(inflate(file), []byte{0})
	kind, _, _ = strings.Cut(string(head), " ")
	return kind, data
}

func readPacked(name, id string) (kind string, data []byte) {
	index, err := hostfs.OpenRegular(name + ".idx")
	if err != nil {
		return "", nil
	}
	defer index.Close()
	content, err := hostfs.OpenRegular(name + ".pack")
	if err != nil {
		return "", nil
	}
	defer content.Close()
	p := pack{index: index, content: content, idSize: int64(len(id)), budget: 4 * MaxObject}
	return p.read(p.locate(id))
}

// pack is a pack file with its index, of version 2.
type pack struct {
	index, content io.ReaderAt
	idSize         int64
	// budget is what one chain of deltas may still inflate.
	budget int
}

func (p *pack) indexBytes(at, size int64) []byte {
	data := make([]byte, size)
	_, _ = p.index.ReadAt(data, at)
	return data
}

// locate returns an object's offset, or -1.
func (p *pack) locate(id string) int64 {
	const names, isLarge = 8 + 256*4, 1 << 31
	count := int64(binary.BigEndian.Uint32(p.indexBytes(names-4, 4)))
	at, found := sort.Find(int(count), func(i int) int { return strings.Compare(id, string(p.indexBytes(names+int64(i)*p.idSize, p.idSize))) })
	if !found {
		return -1
	}
	offsets := names + count*(p.idSize+4)
	offset := int64(binary.BigEndian.Uint32(p.indexBytes(offsets+4*int64(at), 4)))
	if offset >= isLarge {
		return int64(binary.BigEndian.Uint64(p.indexBytes(offsets+4*count+8*(offset-isLarge), 8)))
	}
	return offset
}

func (p *pack) read(offset int64) (kind string, data []byte) {
	const commit, tree, byOffset, byName = 1, 2, 6, 7
	const linkCost = 16 << 10 // git makes no chain longer than 4,095
	if p.budget -= linkCost; offset < 0 || p.budget < 0 {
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
	case byOffset:
		offset -= readOffset(in)
	case byName:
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

// applyDelta returns nil for a delta that is malformed or makes too much.
func applyDelta(base, delta []byte) (out []byte) {
	in := bytes.NewBuffer(delta)
	_, _ = binary.ReadUvarint(in) // the two sizes
	_, _ = binary.ReadUvarint(in)
	for in.Len() > 0 && len(out) <= MaxObject {
		op, _ := in.ReadByte()
		if op < 0x80 {
			out = append(out, in.Next(int(op))...)
			continue
		}
		var fields [8]byte // four bytes of offset, then three of size
		for i := range 7 {
			if op&(1<<i) != 0 {
				fields[i], _ = in.ReadByte()
			}
		}
		from, size := int(binary.LittleEndian.Uint32(fields[:])), int(binary.LittleEndian.Uint32(fields[4:]))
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
