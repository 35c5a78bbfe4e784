package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
)

// offsetMapper returns a function that maps an offset in decoded text back to the encoded text. step says how many
// bytes at an offset of the long, encoded text stand for how many of the short, decoded text. A call costs only the
// distance from the previous offset, unless it goes back.
func offsetMapper(step func(at int) (long, short int)) func(int) int {
	var longAt, shortAt int
	return func(wanted int) int {
		if wanted < shortAt {
			longAt, shortAt = 0, 0
		}
		for long, short := step(longAt); shortAt+short <= wanted; long, short = step(longAt) {
			longAt += long
			shortAt += short
		}
		return longAt
	}
}

// codec describes base64 or hex.
type codec struct {
	digitsInGroup, bytesInGroup int
	// isText reports whether a sample of 12 digits decodes to ASCII.
	isText func(sample []byte) bool
	decode func(into, digits []byte) []byte
}

// searchRun decodes a run of digits as base64 and as hex, at each alignment, and searches the result.
func (s *Scanner) searchRun(run []byte, depth int, place func(int) int) {
	scratch := &s.scratch[depth]
	scratch.digits = scratch.digits[:0]
	for line := range bytes.Lines(run) {
		for len(line) > 0 && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
			line = line[:len(line)-1]
		}
		scratch.digits = append(scratch.digits, line...)
	}
	digits := scratch.digits
	origin := offsetMapper(func(at int) (int, int) {
		if at < len(run) && classTable()[run[at]]&lineEnd != 0 {
			return 1, 0
		}
		return 1, 1
	})
	// Decoding everything would be slow. A token has 20 or more bytes of ASCII, and random digits seldom decode to
	// ASCII, so only the stretches where samples do are decoded.
	searchAs := func(c codec, first, last int) {
		group, bytesInGroup := c.digitsInGroup, c.bytesInGroup
		// No token fits between two samples.
		const sample = 12
		step := 20/bytesInGroup*group - sample + group
		for shift := first; shift < first+group; shift++ {
			for at := shift; at+sample <= last; at += step {
				start := at
				for at+sample <= last && c.isText(digits[at:at+sample]) {
					at += step
				}
				if at > start {
					start = max(start-step-group, shift)
					scratch.decoded = c.decode(scratch.decoded[:0], digits[start:min(at+sample+group, last)])
					inWindow := func(i int) int { return place(origin(start + i*group/bytesInGroup)) }
					s.search(scratch.decoded, layer{depth: depth + 1, isDecoded: true, place: inWindow})
					if start == shift && at+sample > last && last-first > overlap {
						return // it is all text at this alignment, so it is not at another
					}
				}
			}
		}
	}
	isAllHex := false
	eachRun(digits, hexDigit, 40, func(start, end int) {
		isAllHex = end-start == len(digits)
		searchAs(codec{2, 1, isTextInHex, decodeHex}, start, end)
	})
	if !isAllHex {
		searchAs(codec{4, 3, isTextInBase64, decodeBase64}, 0, len(digits))
	}
}

// isTextInBase64 checks the top bit of each byte of three groups.
func isTextInBase64(digits []byte) bool {
	d := (*[12]byte)(digits)
	first := sextets[d[0]] | sextets[d[4]] | sextets[d[8]]
	second := sextets[d[1]] | sextets[d[5]] | sextets[d[9]]
	third := sextets[d[2]] | sextets[d[6]] | sextets[d[10]]
	return first&32|second&8|third&2 == 0
}

func isTextInHex(digits []byte) bool {
	d := (*[12]byte)(digits)
	return max(d[0], d[2], d[4], d[6], d[8], d[10]) <= '7'
}

const base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// sextets holds the value of each digit, in both of base64's alphabets.
var sextets = func() (values [256]byte) {
	for i, b := range []byte(base64Digits) {
		values[b] = byte(i)
	}
	values['-'], values['_'] = 62, 63
	return values
}()

// decodeBase64 takes both alphabets, and rewrites digits to the standard one.
func decodeBase64(into, digits []byte) []byte {
	if len(digits)%4 == 1 {
		digits = digits[:len(digits)-1]
	}
	if bytes.IndexByte(digits, '-') >= 0 || bytes.IndexByte(digits, '_') >= 0 {
		for i, digit := range digits {
			digits[i] = base64Digits[sextets[digit]]
		}
	}
	into, _ = base64.RawStdEncoding.AppendDecode(into, digits)
	return into
}

func decodeHex(into, digits []byte) []byte {
	into, _ = hex.AppendDecode(into, digits[:len(digits)&^1])
	return into
}

func isEscape(text []byte, at int) bool {
	return at+2 < len(text) && text[at] == '%' && classTable()[text[at+1]]&classTable()[text[at+2]]&hexDigit != 0
}

// searchEscaped undoes the escapes of a URL, and looks again at the text around them.
func (s *Scanner) searchEscaped(text []byte, l layer) {
	isSpace := func(at int) bool { return text[at] <= ' ' }
	for end := 0; ; {
		at := bytes.IndexByte(text[end:], '%')
		if at < 0 {
			return
		}
		if at += end; !isEscape(text, at) {
			end = at + 1
			continue
		}
		start := at
		for start > 0 && at-start < overlap && !isSpace(start-1) {
			start--
		}
		decoded := s.scratch[l.depth].decoded[:0]
		decoded = append(decoded, text[start:at]...)
		for end = at; end < len(text) && !isSpace(end); end++ {
			if b := text[end]; b == '%' && isEscape(text, end) {
				decoded = append(decoded, nibble(text[end+1])<<4|nibble(text[end+2]))
				end += 2
			} else {
				decoded = append(decoded, b)
			}
		}
		s.scratch[l.depth].decoded = decoded
		origin := offsetMapper(func(i int) (int, int) {
			if isEscape(text, start+i) {
				return 3, 1
			}
			return 1, 1
		})
		s.search(decoded, layer{l.depth + 1, l.isDecoded, func(i int) int { return l.place(start + origin(i)) }})
	}
}

func nibble(digit byte) byte { return digit&15 + 9*(digit>>6) }
