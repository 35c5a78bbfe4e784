package secret

import "encoding/binary"

const gramSize = 4

// gramFilter is a hash set of grams: the first few bytes of the tokens' prefixes. It may give false positives, but no
// false negatives, so most of a text is ruled out with one look-up.
type gramFilter [1 << 16]uint8

func gramAt(data []byte) uint32 { return binary.LittleEndian.Uint32(data) }

func (f *gramFilter) at(gram uint32) *uint8 { return &f[gram*0x9e3779b1>>16] }

func (f *gramFilter) add(gram uint32) { *f.at(gram) = 1 }

// firstThree keeps the first three bytes of a gram.
const firstThree = 1<<24 - 1

// skip returns the first offset from i on near which a gram may start, in steps of six. The filter must hold both
// three-byte parts of each gram; testing every second offset is then enough.
func (f *gramFilter) skip(data []byte, i int) int {
	for ; i+8 <= len(data); i += 6 {
		w := binary.LittleEndian.Uint64(data[i:])
		if *f.at(uint32(w>>8) & firstThree)|*f.at(uint32(w>>24) & firstThree)|*f.at(uint32(w >> 40)) != 0 {
			break
		}
	}
	return i
}
