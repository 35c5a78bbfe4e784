package sanitize

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// Finding is the hidden text on one line.
type Finding struct {
	Line  int
	Kinds []Kind
	// Message is what the line's tag characters spell.
	Message string
}

// Find returns what Clean would drop, except a byte order mark at the start.
func Find(text []byte) (found []Finding) {
	const longestMessage = 500
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	line := 1
	counted := 0 // the offset up to which lines have been counted
	note := func(kind Kind, offset int, piece []byte) {
		line += bytes.Count(text[counted:offset], []byte("\n"))
		counted = offset
		if len(found) == 0 || found[len(found)-1].Line != line {
			found = append(found, Finding{Line: line})
		}
		latest := &found[len(found)-1]
		if !slices.Contains(latest.Kinds, kind) {
			latest.Kinds = append(latest.Kinds, kind)
		}
		r, _ := utf8.DecodeRune(piece)
		spellsASCII := kind == Tag && r >= firstTag+' ' && r <= firstTag+'~'
		if spellsASCII && len(latest.Message) < longestMessage {
			latest.Message += string(r - firstTag)
		}
	}
	filter{dropped: note}.append(nil, text, atEnd)
	return found
}
