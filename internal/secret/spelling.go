package secret

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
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

// base64Core returns the characters that depend on value alone, where shift other bytes come before it in a group.
func base64Core(value string, shift int) string {
	text := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
	return text[min((8*shift+5)/6, 8*(shift+len(value))/6) : 8*(shift+len(value))/6]
}

const gramSize = 4

// gramFilter knows which four bytes cannot start anything of interest.
type gramFilter [1 << 13]uint8

func gramAt(data []byte) uint32 { return binary.LittleEndian.Uint32(data) }

func gramHash(gram uint32) uint32 { return gram * 0x9e3779b1 >> 16 }

func (f *gramFilter) add(gram uint32) { f[gramHash(gram)>>3] |= 1 << (gramHash(gram) & 7) }

// next returns the first place from i on that may be of interest, or where fewer than four bytes are left.
func (f *gramFilter) next(data []byte, i int) int {
	for ; i+gramSize <= len(data); i++ {
		if hash := gramHash(gramAt(data[i : i+gramSize : i+gramSize])); f[hash>>3]&(1<<(hash&7)) != 0 {
			break
		}
	}
	return i
}
