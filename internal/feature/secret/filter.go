package secret

import "encoding/binary"

const gramSize = 4

// gramFilter knows which few bytes cannot start anything of interest.
type gramFilter [1 << 16]uint8

func gramAt(data []byte) uint32 { return binary.LittleEndian.Uint32(data) }

func (f *gramFilter) at(gram uint32) *uint8 { return &f[gram*0x9e3779b1>>16] }

func (f *gramFilter) add(gram uint32) { *f.at(gram) = 1 }

// threeOf keeps the first three bytes of a gram.
const threeOf = 1<<24 - 1

// skip passes over six places at a time, for a filter that holds both triples of each gram. It looks at every second place.
func (f *gramFilter) skip(data []byte, i int) int {
	for ; i+8 <= len(data); i += 6 {
		if w := binary.LittleEndian.Uint64(data[i:]); *f.at(uint32(w>>8) & threeOf)|*f.at(uint32(w>>24) & threeOf)|*f.at(uint32(w >> 40)) != 0 {
			break
		}
	}
	return i
}
