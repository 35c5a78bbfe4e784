package policy

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// lookalikes are the characters that editors, web pages and chat programs put in place of plain ones.
var lookalikes = []struct{ characters, name, fix string }{
	{"\u00a0\u202f\u2007", "a no-break space", "type a plain space"},
	{"\ufeff", "a byte order mark", "delete it"},
	{"\u200b\u200c\u200d\u2060", "a zero-width character", "delete it"},
	{"\u00ad", "a soft hyphen", "delete it"},
	{"‘’‚‛“”„‟", "a curly quote", `type a plain "`},
	{"«»′″＂", "a typographic quote", `type a plain "`},
	{"‐‑‒–—−", "a typographic dash", "type a plain -"},
}

// nameCharacter says what a character is, and what to put in its place.
func nameCharacter(r rune) string {
	name, fix := "a character that is not ASCII", "quote or remove it"
	switch {
	case unicode.IsSpace(r):
		name, fix = "a special space", "type a plain space"
	case !unicode.IsGraphic(r):
		name, fix = "an invisible character", "delete it"
	}
	for _, known := range lookalikes {
		if strings.ContainsRune(known.characters, r) {
			name, fix = known.name, known.fix
		}
	}
	return fmt.Sprintf("%#U, %s; %s", r, name, fix)
}

// SyntaxError returns the error for a file that does not parse at an offset. cause is the parser's own account. Parsers
// take a character's first byte for all of it, so one beyond ASCII is named here instead.
func (d *Document) SyntaxError(format string, offset int, cause string) error {
	offset = min(max(offset, 0), len(d.Data))
	line := d.LineAt(offset)
	at := d.suspectAt(offset)
	column := 1 + utf8.RuneCount(d.Data[bytes.LastIndexByte(d.Data[:offset], '\n')+1:max(at, offset)])
	if at >= 0 {
		r, size := utf8.DecodeRune(d.Data[at:])
		cause = "unexpected " + nameCharacter(r)
		if size == 1 {
			cause = fmt.Sprintf("the byte 0x%02X is not UTF-8; save the file as UTF-8", d.Data[at])
		}
	}
	return d.Errorf(line, "not valid %s at column %d: %.200s", format, column, cause)
}

// suspectAt returns where the word at an offset has its first character beyond ASCII, or -1.
func (d *Document) suspectAt(offset int) int {
	for at := offset; at < len(d.Data) && !strings.ContainsRune(" \t\n\"',:=#[]{}", rune(d.Data[at])); at++ {
		if d.Data[at] >= utf8.RuneSelf {
			return at
		}
	}
	return -1
}
