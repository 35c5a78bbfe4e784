package vtfilter

import "unicode/utf8"

// isPlain has the bytes that pass by themselves. Among the controls that it lacks are ENQ, which the terminal answers
// with text, and CAN, which starts a ZMODEM transfer.
var isPlain = func() (table [256]bool) {
	for b := ' '; b < del; b++ {
		table[b] = true
	}
	for _, b := range "\x00\a\b\t\n\v\f\r\x0e\x0f" {
		table[b] = true
	}
	return table
}()

// isDrawing has the final bytes of the control sequences that pass with any numbers: those that move, erase, scroll
// and colour.
var isDrawing = func() (table [256]bool) {
	for _, b := range "@ABCDEFGHIJKLMPSTXZ`abdefghjklmrsu" {
		table[b] = true
	}
	return table
}()

// plainPrefix returns how much of data is text and drawing, which is nearly all output. It is only a shortcut: the
// state machine would pass the same bytes.
func plainPrefix(data []byte) int {
	i := 0
	for i < len(data) {
		b := data[i]
		switch {
		case isPlain[b]:
			i++
		case b == esc && i+1 < len(data) && data[i+1] == '[':
			end := i + 2
			for end < len(data) && data[end]-'0' <= ';'-'0' {
				end++
			}
			if end == len(data) || !isDrawing[data[end]] || end-(i+2) >= maxControl {
				return i
			}
			i = end + 1
		default:
			character, size := utf8.DecodeRune(data[i:])
			if size == 1 || isC1(character) {
				return i
			}
			i += size
		}
	}
	return i
}

// isText reports whether a string's content is UTF-8 with no C1 control.
func isText(content []byte) bool {
	for i := 1; i < len(content); i++ {
		// Some parsers end a string at the byte 0x9c even inside a character, and would take the next for a control.
		if isC1(rune(content[i])) && (content[i-1] == 0xc2 || content[i-1] == 0x9c) {
			return false
		}
	}
	return utf8.Valid(content)
}
