package secret

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"
)

// alphabet lists, for each byte, the ways that a text may spell it. Where one starts another, the longer comes first.
type alphabet [256][]string

func escapes(b byte) []string {
	if upper, lower := fmt.Sprintf("%%%02X", b), fmt.Sprintf("%%%02x", b); upper != lower {
		return []string{upper, lower}
	}
	return []string{fmt.Sprintf("%%%02x", b)}
}

func newAlphabet(spell func(b byte, plain string) []string) func() *alphabet {
	return sync.OnceValue(func() *alphabet {
		a := new(alphabet)
		for b := range a {
			a[b] = spell(byte(b), string([]byte{byte(b)}))
		}
		return a
	})
}

// wrapped also allows for the line ends that base64 and xxd put in, and the spaces of od.
func wrapped(spellings []string, gaps ...string) []string {
	for _, spelling := range spellings {
		for _, gap := range gaps {
			spellings = append(spellings, gap+spelling)
		}
	}
	return spellings
}

var (
	// inText covers URLs and forms, as well as what inJSON does: JSON strings, and a terminal's line ends.
	inText = newAlphabet(func(b byte, _ string) []string {
		return slices.Concat(map[byte][]string{' ': {"+"}}[b], escapes(b), inJSON()[b])
	})
	inJSON = newAlphabet(func(b byte, plain string) []string {
		if strings.IndexByte("<>&'+=", b) >= 0 {
			return []string{fmt.Sprintf(`\u%04x`, b), fmt.Sprintf(`\u%04X`, b), plain}
		}
		return append(map[byte][]string{'\n': {"\r\n", `\n`}, '\r': {`\r`}, '\t': {`\t`}, '/': {`\/`}, '"': {`\"`}, '\\': {`\\`}}[b], plain)
	})
	asItIs   = newAlphabet(func(_ byte, plain string) []string { return []string{plain} })
	inBase64 = newAlphabet(func(b byte, plain string) []string {
		return wrapped(append(map[byte][]string{'+': {"-", "%2B", "%2b"}, '/': {"_", "%2F", "%2f", `\/`}}[b], plain), "\n", "\r\n")
	})
	inHex = newAlphabet(func(_ byte, plain string) []string {
		return wrapped([]string{plain, strings.ToUpper(plain)}, "\n", "\r\n", " ", ":", "\n ")
	})
)

// inASCIIJSON spells what is not ASCII as Python's encoder does.
func inASCIIJSON(value string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(value)) {
		if unit < utf8.RuneSelf {
			out = append(out, byte(unit))
		} else {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return string(out)
}

// base64Core returns the characters that depend on value alone, where shift other bytes come before it in a group.
func base64Core(value string, shift int) string {
	text := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
	return text[min((8*shift+5)/6, 8*(shift+len(value))/6) : 8*(shift+len(value))/6]
}

const gramSize = 4

// gramFilter knows which few bytes cannot start anything of interest.
type gramFilter [1 << 16]uint8

func gramAt(data []byte) uint32 { return binary.LittleEndian.Uint32(data) }

func (f *gramFilter) at(gram uint32) *uint8 { return &f[gram*0x9e3779b1>>16] }

func (f *gramFilter) add(gram uint32) { *f.at(gram) = 1 }

// next returns the first place from i on whose four bytes may be of interest, or where fewer are left.
func (f *gramFilter) next(data []byte, i int) int {
	for ; i+8 <= len(data); i += 4 {
		if w := binary.LittleEndian.Uint64(data[i:]); *f.at(uint32(w))|*f.at(uint32(w >> 8))|*f.at(uint32(w >> 16))|*f.at(uint32(w >> 24)) != 0 {
			break
		}
	}
	for i+gramSize <= len(data) && *f.at(gramAt(data[i:])) == 0 {
		i++
	}
	return i
}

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
