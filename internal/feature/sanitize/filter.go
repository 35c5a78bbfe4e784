// Package sanitize drops the text that a model or a terminal acts on and a person does not see.
package sanitize

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// filter's output is the same however its input is cut up.
type filter struct {
	// strict also drops what emoji and some scripts need.
	strict bool
	// dropped, if it is set, hears of each piece that is left out. It starts at offset in the input.
	dropped func(kind Kind, offset int, piece []byte)
}

// incomplete is the size of a piece that only more input can settle.
const incomplete = 0

// append adds the clean form of text to out, whose end it looks back at. Unless
// the text is the last, it stops where it must see more, and returns how far it came.
func (f filter) append(out, text []byte, last bool) (_ []byte, used int) {
	for used < len(text) {
		size := plainSize(text[used:])
		if out, used = append(out, text[used:used+size]...), used+size; used == len(text) {
			break
		}
		kind, size := f.piece(out, text[used:], last)
		switch {
		case size == incomplete:
			return out, used
		case kind == plain:
			out = append(out, text[used:used+size]...)
		case kind == oddSpace:
			out = append(out, ' ')
		case kind == oddLineEnd:
			out = append(out, '\n')
		case kind == invalid:
			// Left in, two such pieces could join to make a character once what is between them is gone.
			out = utf8.AppendRune(out, utf8.RuneError)
		case f.dropped != nil:
			f.dropped(kind, used, text[used:used+size])
		}
		used += size
	}
	return out, used
}

// plainSize returns how much of the start of text surely stays as it is.
func plainSize(text []byte) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	i := 0
	for i < len(text) {
		c := text[i]
		switch {
		case c-' ' < 0x7F-' ' || c == '\n' || c == '\t':
			for i++; i+8 <= len(text); i += 8 {
				// A top bit shows for a byte under a space, and for one over a tilde.
				if eight := binary.LittleEndian.Uint64(text[i:]); ((eight-' '*ones)|(eight+ones)|eight)&tops != 0 {
					break
				}
			}
		case i+2 >= len(text) || text[i+1]&0xC0 != 0x80:
			return i
		case c > 0xC2 && c < 0xE0:
			if (c == 0xCD && text[i+1] == 0x8F) || (c == 0xD8 && text[i+1] == 0x9C) {
				return i
			}
			// Most of a word of Greek, Cyrillic or Arabic goes two letters at a time.
			for i += 2; i+4 < len(text) && isPlainPair(text[i], text[i+1]) && isPlainPair(text[i+2], text[i+3]); {
				i += 4
			}
		case c == 0xF0 && text[i+1] == 0x9F && i+3 < len(text) && text[i+2]&0xC0 == 0x80 && text[i+3]&0xC0 == 0x80:
			i += 4 // emoji
		case c&0xF0 == 0xE0 && text[i+2]&0xC0 == 0x80 && busyBlocks[c&0xF]&(1<<(text[i+1]&0x3F)) == 0:
			i += 3
		default:
			return i
		}
	}
	return i
}

func isPlainPair(lead, next byte) bool {
	return lead-0xCE < 0xE0-0xCE && next&0xC0 == 0x80 && (lead != 0xD8 || next != 0x9C)
}

// busyBlocks has a bit for each 64 characters of three bytes, which is set if any is in spans or is invalid.
var busyBlocks = [16]uint64{
	0x0: 1<<32 - 1,
	0x1: 1<<0x05 | 1<<0x1A | 1<<0x1E | 1<<0x20,
	0x2: 1<<0x00 | 1<<0x01 | 1<<0x20,
	0x3: 1<<0x00 | 1<<0x05,
	0xD: (1<<32 - 1) << 32,
	0xF: 1<<0x38 | 1<<0x3B | 1<<0x3E | 1<<0x3F,
}

// piece judges the character or the sequence at the start of text.
func (f filter) piece(out, text []byte, last bool) (Kind, int) {
	r, size := utf8.DecodeRune(text)
	kind, rest := kindIn(spans, r), text[size:]
	switch {
	case !last && !utf8.FullRune(text):
		return plain, incomplete
	case r == utf8.RuneError && size == 1:
		return invalid, 1
	case kind == Control:
		return escape(r, size, rest, last)
	case r != '\r' && (f.strict || (r != joiner && r != nonJoiner && r != emojiStyle && r != textStyle && kind != Tag)):
		return kind, size
	case kind == Tag:
		return flag(out, text, last)
	}
	before, beforeSize := utf8.DecodeLastRune(out)
	next, _ := utf8.DecodeRune(rest)
	switch {
	case kind == Variation && isPictograph(before):
		return plain, size
	case !last && !utf8.FullRune(rest):
		return plain, incomplete
	case r == '\r' && next == '\n':
		return plain, size + 1
	case r == emojiStyle && next == keycap && strings.ContainsRune("0123456789#*", before):
		return plain, size
	case r == joiner && before == emojiStyle:
		before, _ = utf8.DecodeLastRune(out[:len(out)-beforeSize])
	}
	if (r == joiner && isPictograph(before) && isPictograph(next)) ||
		(kind == ZeroWidth && usesJoiners(before) && (r == joiner || usesJoiners(next) || unicode.IsMark(before))) {
		return plain, size
	}
	return kind, size
}

func flag(out, text []byte, last bool) (Kind, int) {
	if before, _ := utf8.DecodeLastRune(out); before == blackFlag {
		for _, tags := range flags {
			if bytes.HasPrefix(text, []byte(tags)) {
				return plain, len(tags)
			} else if !last && strings.HasPrefix(tags, string(text[:min(len(text), len(tags))])) {
				return plain, incomplete
			}
		}
	}
	return Tag, utf8.RuneLen(firstTag)
}

// longestEscape bounds what one sequence can take with it.
const longestEscape = 4096

// escape measures what a control character starts, by ECMA-48. Of a sequence that
// does not end on its line, only the start goes, and the rest is then plain text.
func escape(r rune, size int, rest []byte, last bool) (Kind, int) {
	const esc, bell = 0x1B, 0x07
	if r == esc && len(rest) > 0 && strings.IndexByte("[]PX^_", rest[0]) >= 0 {
		r, size, rest = rune(rest[0])+0x40, size+1, rest[1:]
	}
	low, high, isString := byte(0x20), byte(0x2F), false
	switch r {
	case esc:
	case 0x9B:
		high = 0x3F
	case 0x90, 0x98, 0x9D, 0x9E, 0x9F:
		isString = true
	default:
		return Control, size
	}
	for i, c := range rest[:min(len(rest), longestEscape)] {
		switch {
		case !isString && c >= low && c <= high:
		case !isString && c > high && c <= '~', isString && c == bell:
			return Escape, size + i + 1
		case !isString || c == '\n':
			return Escape, size
		case i > 0 && ((rest[i-1] == esc && c == '\\') || (rest[i-1] == 0xC2 && c == 0x9C)):
			return Escape, size + i + 1
		case i > 0 && (rest[i-1] == esc || (rest[i-1] == 0xC2 && c < 0xA0)):
			return Escape, size // another sequence breaks in
		}
	}
	if !last && len(rest) < longestEscape {
		return plain, incomplete
	}
	return Escape, size
}

// Clean returns valid UTF-8 with nothing invisible in it.
func Clean(text []byte, strict bool) []byte {
	out, _ := filter{strict: strict}.append(make([]byte, 0, len(text)), text, true)
	return out
}

// Copy is Clean in constant memory. It writes what it can after each read.
func Copy(to io.Writer, from io.Reader, strict bool) error {
	const chunk, lookBack = 128 << 10, 2 * utf8.UTFMax
	text, out := make([]byte, 0, chunk), make([]byte, 0, chunk+lookBack)
	for {
		size, readErr := from.Read(text[len(text):chunk])
		written, used := len(out), 0
		text = text[:len(text)+size]
		if out, used = (filter{strict: strict}).append(out, text, readErr != nil); len(out) > written {
			if _, err := to.Write(out[written:]); err != nil {
				return err
			}
		}
		if readErr == io.EOF {
			return nil
		} else if readErr != nil {
			return readErr
		}
		text, out = append(text[:0], text[used:]...), append(out[:0], out[max(len(out)-lookBack, 0):]...)
	}
}

// Name cleans a file's name or path, and turns tabs and line ends into spaces.
// A name that only cleaning would make empty, "." or ".." becomes "_", so that the path still leads no further up.
func Name(name string, strict bool) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		clean := strings.NewReplacer("\r\n", " ", "\n", " ", "\t", " ").Replace(string(Clean([]byte(part), strict)))
		if parts[i] = clean; clean != part && (clean == "" || clean == "." || clean == "..") {
			parts[i] = "_"
		}
	}
	return strings.Join(parts, "/")
}
