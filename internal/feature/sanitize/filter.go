// Package sanitize drops text that a person does not see, but that a model or a terminal acts on.
//
// Start at Clean, in filter.go. classes.go lists the characters, markdown.go also strips comments and remote images,
// and find.go reports what would be dropped.
package sanitize

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// filter cleans text. Its output is the same however the input is cut into chunks.
type filter struct {
	// strict also drops the invisible characters that emoji and some scripts need.
	strict bool
	// dropped, if it is set, is called for each piece that is left out, with the piece's offset in the input.
	dropped func(kind Kind, offset int, piece []byte)
}

// A piece is one character, or a sequence that is judged as a whole. incomplete is the size that is returned for a
// piece which cannot be judged without more input.
const incomplete = 0

// position says whether more input may follow a chunk.
type position uint8

const (
	midStream position = iota
	atEnd
)

// append adds the clean form of text to out, and returns how much of text it used. In midStream, it stops at a piece
// that needs more input. It reads the end of out, to see the characters that came before.
func (f filter) append(out, text []byte, at position) (_ []byte, used int) {
	for used < len(text) {
		size := plainSize(text[used:])
		out = append(out, text[used:used+size]...)
		used += size
		if used == len(text) {
			break
		}
		kind, size := f.piece(out, text[used:], at)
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
			// If they stayed, two invalid bytes could join into a character once the text between them is dropped.
			out = utf8.AppendRune(out, utf8.RuneError)
		case f.dropped != nil:
			f.dropped(kind, used, text[used:used+size])
		}
		used += size
	}
	return out, used
}

// plainSize is the fast path. It returns the length of a prefix of text that surely needs no cleaning.
func plainSize(text []byte) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	i := 0
	for i < len(text) {
		c := text[i]
		switch {
		case c-' ' < 0x7F-' ' || c == '\n' || c == '\t':
			for i++; i+8 <= len(text); i += 8 {
				// Test eight bytes at once. A top bit is set for a byte below a space, or above a tilde.
				if eight := binary.LittleEndian.Uint64(text[i:]); ((eight-' '*ones)|(eight+ones)|eight)&tops != 0 {
					break
				}
			}
		case i+2 >= len(text) || text[i+1]&0xC0 != 0x80:
			return i
		case c > 0xC2 && c < 0xE0: // two bytes
			if (c == 0xCD && text[i+1] == 0x8F) || (c == 0xD8 && text[i+1] == 0x9C) {
				return i // U+034F and U+061C are invisible
			}
			// Skip through a word of Greek, Cyrillic or Arabic two letters at a time.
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

// isPlainPair reports whether two bytes are a visible character from U+0380 to U+07FF.
func isPlainPair(lead, next byte) bool {
	return lead-0xCE < 0xE0-0xCE && next&0xC0 == 0x80 && (lead != 0xD8 || next != 0x9C)
}

// busyBlocks says which three-byte characters need a closer look. It is indexed by the low bits of the first byte,
// and has a bit for each second byte. The bit is set if any of those 64 characters is in spans, or is invalid.
var busyBlocks = [16]uint64{
	0x0: 1<<32 - 1,
	0x1: 1<<0x05 | 1<<0x1A | 1<<0x1E | 1<<0x20,
	0x2: 1<<0x00 | 1<<0x01 | 1<<0x20,
	0x3: 1<<0x00 | 1<<0x05,
	0xD: (1<<32 - 1) << 32,
	0xF: 1<<0x38 | 1<<0x3B | 1<<0x3E | 1<<0x3F,
}

// piece returns the kind and the size of the piece at the start of text. Unless the filter is strict, joiners, style
// selectors and tags count as plain where an emoji or a script needs them.
func (f filter) piece(out, text []byte, at position) (Kind, int) {
	r, size := utf8.DecodeRune(text)
	kind := kindIn(spans, r)
	rest := text[size:]
	mayBeNeeded := r == joiner || r == nonJoiner || r == emojiStyle || r == textStyle || kind == Tag
	switch {
	case at == midStream && !utf8.FullRune(text):
		return plain, incomplete
	case r == utf8.RuneError && size == 1:
		return invalid, 1
	case kind == Control:
		return escape(r, size, rest, at)
	case r != '\r' && (f.strict || !mayBeNeeded):
		return kind, size
	case kind == Tag:
		return flag(out, text, at)
	}
	before, beforeSize := utf8.DecodeLastRune(out)
	next, _ := utf8.DecodeRune(rest)
	switch {
	case kind == Variation && isPictograph(before):
		return plain, size
	case at == midStream && !utf8.FullRune(rest):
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

// flag judges tag characters, which are plain only if they complete one of the flags.
func flag(out, text []byte, at position) (Kind, int) {
	if before, _ := utf8.DecodeLastRune(out); before == blackFlag {
		for _, tags := range flags {
			if bytes.HasPrefix(text, []byte(tags)) {
				return plain, len(tags)
			}
			if at == midStream && strings.HasPrefix(tags, string(text[:min(len(text), len(tags))])) {
				return plain, incomplete
			}
		}
	}
	return Tag, utf8.RuneLen(firstTag)
}

// longestEscape bounds how much text one escape sequence can remove.
const longestEscape = 4096

// escape measures the sequence that a control character starts, according to ECMA-48. If the sequence does not end
// on its line, only its start is dropped, which makes the rest plain text.
func escape(r rune, size int, rest []byte, at position) (Kind, int) {
	const esc, bell = 0x1B, 0x07
	if r == esc && len(rest) > 0 && strings.IndexByte("[]PX^_", rest[0]) >= 0 {
		// ESC and one of these characters is the 7-bit form of a C1 control.
		r = rune(rest[0]) + 0x40
		size++
		rest = rest[1:]
	}
	// A sequence is bytes from low to high and a final byte, or else a string and its terminator.
	low, high := byte(0x20), byte(0x2F)
	isString := false
	switch r {
	case esc:
	case 0x9B: // CSI
		high = 0x3F
	case 0x90, 0x98, 0x9D, 0x9E, 0x9F: // DCS, SOS, OSC, PM and APC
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
	if at == midStream && len(rest) < longestEscape {
		return plain, incomplete
	}
	return Escape, size
}

// Clean returns valid UTF-8 with nothing invisible in it.
func Clean(text []byte, strict bool) []byte {
	out, _ := filter{strict: strict}.append(make([]byte, 0, len(text)), text, atEnd)
	return out
}

// Copy is Clean in constant memory. It writes what it can after each read.
func Copy(to io.Writer, from io.Reader, strict bool) error {
	const chunk, lookBack = 128 << 10, 2 * utf8.UTFMax
	text := make([]byte, 0, chunk)
	out := make([]byte, 0, chunk+lookBack)
	for {
		size, readErr := from.Read(text[len(text):chunk])
		text = text[:len(text)+size]
		at := midStream
		if readErr != nil {
			at = atEnd
		}
		written := len(out)
		var used int
		out, used = filter{strict: strict}.append(out, text, at)
		if len(out) > written {
			if _, err := to.Write(out[written:]); err != nil {
				return err
			}
		}
		if readErr == io.EOF {
			return nil
		}
		if readErr != nil {
			return readErr
		}
		// Keep the input that is not used yet, and the end of the output for the filter to look back at.
		text = append(text[:0], text[used:]...)
		out = append(out[:0], out[max(len(out)-lookBack, 0):]...)
	}
}

// Name cleans a file's name or path, and turns tabs and line ends into spaces.
// A name that cleaning would turn into "", "." or ".." becomes "_", so that the path cannot come to lead upwards.
func Name(name string, strict bool) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		clean := strings.NewReplacer("\r\n", " ", "\n", " ", "\t", " ").Replace(string(Clean([]byte(part), strict)))
		parts[i] = clean
		if clean != part && (clean == "" || clean == "." || clean == "..") {
			parts[i] = "_"
		}
	}
	return strings.Join(parts, "/")
}
