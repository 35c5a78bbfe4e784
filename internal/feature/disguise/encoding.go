package disguise

import (
	"bytes"
	"encoding/binary"
	"sort"
	"strings"
	"unicode/utf16"
)

// encoding is a file's byte order mark, or "".
type encoding string

const (
	markedUTF8 encoding = "\xef\xbb\xbf"
	utf16LE    encoding = "\xff\xfe"
	utf16BE    encoding = "\xfe\xff"
)

// decode returns a text that encodes to exactly the same bytes.
func decode(data []byte) (string, encoding) {
	if text, found := bytes.CutPrefix(data, []byte(markedUTF8)); found {
		return string(text), markedUTF8
	}
	if e := encoding(data[:min(len(data), 2)]); e == utf16LE || e == utf16BE {
		units := make([]uint16, len(data)/2-1)
		_, _ = binary.Decode(data[2:], e.order(), units) // there is enough data, and the result is checked
		if text := string(utf16.Decode(units)); bytes.Equal(e.encode(text), data) {
			return text, e
		}
	}
	return string(data), ""
}

func (e encoding) order() binary.ByteOrder {
	if e == utf16BE {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

func (e encoding) encode(text string) []byte {
	if e != utf16LE && e != utf16BE {
		return []byte(string(e) + text)
	}
	data, _ := binary.Append([]byte(e), e.order(), utf16.Encode([]rune(text))) // it fails only for other types
	return data
}

// withNewlines makes each line end in "\n". offsetOf takes an offset in the result back to the original.
func withNewlines(original string) (text string, offsetOf func(int) int) {
	var shortened []int
	for at := indexOrEnd(original, 0, "\r\n"); at < len(original); at = indexOrEnd(original, at+2, "\r\n") {
		shortened = append(shortened, at-len(shortened))
	}
	text = strings.ReplaceAll(strings.ReplaceAll(original, "\r\n", "\n"), "\r", "\n")
	return text, func(at int) int { return at + sort.SearchInts(shortened, at) }
}
