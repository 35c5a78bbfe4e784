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
	// Message is what its tag characters spell.
	Message string
}

// Find returns what Clean would drop, but for a byte order mark.
func Find(text []byte) (found []Finding) {
	const longestMessage = 500
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	line, counted := 1, 0
	filter{dropped: func(kind Kind, offset int, piece []byte) {
		if line, counted = line+bytes.Count(text[counted:offset], []byte("\n")), offset; len(found) == 0 || found[len(found)-1].Line != line {
			found = append(found, Finding{Line: line})
		}
		latest := &found[len(found)-1]
		if !slices.Contains(latest.Kinds, kind) {
			latest.Kinds = append(latest.Kinds, kind)
		}
		if r, _ := utf8.DecodeRune(piece); kind == Tag && r >= firstTag+' ' && r <= firstTag+'~' && len(latest.Message) < longestMessage {
			latest.Message += string(r - firstTag)
		}
	}}.append(nil, text, true)
	return found
}
