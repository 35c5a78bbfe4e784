package secret

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
)

// Leak is a token that was found. It holds no part of that.
type Leak struct {
	Kind        string
	Line        int
	Fingerprint string
}

const (
	windowSize = 128 << 10
	// overlap holds a token that is in hex, and that in hex again.
	overlap = 2 << 10
	// mostLayers is how many encodings are undone.
	mostLayers = 2
	// shortestRun is the last part of a Discord token, or an AWS key in base64.
	shortestRun = 26
)

// Scanner finds tokens in what is written to it, in constant memory.
type Scanner struct {
	found func(Leak)
	// window starts with from bytes that have been dealt with, and hold lines line ends.
	window      []byte
	from, lines int
	hits        []hit
	scratch     [mostLayers]struct{ digits, decoded []byte }
}

type hit struct {
	Leak
	at int
}

// NewScanner calls found in the order of the text, some time after a token was written.
func NewScanner(found func(Leak)) *Scanner { return &Scanner{found: found} }

// Leaks scans one whole text.
func Leaks(text string) (leaks []Leak) {
	s := NewScanner(func(leak Leak) { leaks = append(leaks, leak) })
	_, _ = s.Write([]byte(text))
	_ = s.Close()
	return leaks
}

func (s *Scanner) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		size := min(len(rest), windowSize-len(s.window))
		if s.window, rest = append(s.window, rest[:size]...), rest[size:]; len(s.window) == windowSize {
			s.report(windowSize - overlap)
			s.window, s.from = append(s.window[:0], s.window[windowSize-2*overlap:]...), overlap
		}
	}
	return len(data), nil
}

// Close reports the rest.
func (s *Scanner) Close() error {
	s.report(len(s.window))
	return nil
}

// report covers the tokens that start before end.
func (s *Scanner) report(end int) {
	s.hits = s.hits[:0]
	s.search(s.window, layer{place: func(at int) int { return at }})
	slices.SortStableFunc(s.hits, func(a, b hit) int { return cmp.Compare(a.at, b.at) })
	countTo := func(at int) { s.lines, s.from = s.lines+bytes.Count(s.window[s.from:at], []byte("\n")), at }
	var last hit
	for _, h := range s.hits {
		// One that starts where the last did is the same, with another of its escapes undone.
		if h.at >= s.from && h.at < end && (last.Kind == "" || h.at != last.at) {
			countTo(h.at)
			if h.Line = s.lines + 1; h.Leak != last.Leak {
				s.found(h.Leak)
			}
			last = h
		}
	}
	countTo(end)
}

// layer is the window, or a part of that with some encodings undone.
type layer struct {
	depth int
	// isDecoded means that chance plays no part in what is found here.
	isDecoded bool
	// place gives an offset in the window.
	place func(int) int
}

func (s *Scanner) note(kind string, token []byte, at int) {
	sum := sha256.Sum256(token)
	s.hits = append(s.hits, hit{Leak{Kind: kind, Fingerprint: hex.EncodeToString(sum[:4])}, at})
}

func (s *Scanner) tryAt(text []byte, at int, candidates []finder, l layer) {
	for _, f := range candidates {
		if !bytes.HasPrefix(text[at:], []byte(f.anchor)) {
			continue
		} else if start, end := f.find(text, at, l.isDecoded); end > 0 {
			s.note(f.kind, text[start:end], l.place(start))
			return
		}
	}
}

func (s *Scanner) search(text []byte, l layer) {
	all := allFinders()
	for i := 0; i < len(text); {
		i = all.triples.skip(text, i)
		for end := i + 6; i < end; i++ {
			if i+gramSize <= len(text) && *all.filter.at(gramAt(text[i:])) != 0 {
				s.tryAt(text, i, all.byGram[gramAt(text[i:])], l)
			}
		}
	}
	eachRun(text, inRun, shortestRun, func(start, end int) {
		if kind, start, end := findByTail(text, start, l.isDecoded); end > 0 {
			s.note(kind, text[start:end], l.place(start))
		}
		if l.depth < mostLayers {
			s.searchRun(text[start:end], l.depth, func(at int) int { return l.place(start + at) })
		}
	})
	if l.depth < mostLayers {
		s.searchEscaped(text, l)
	}
}

// eachRun visits each stretch of one single class that has at least least bytes. It looks at few of the others.
func eachRun(text []byte, c class, least int, visit func(start, end int)) {
	table := classTable()
	for start := 0; start+least <= len(text); {
		i := start + least
		for i > start && table[text[i-1]]&c != 0 {
			i--
		}
		if i > start {
			start = i
			continue
		}
		for i += least; i+8 <= len(text); i += 8 {
			if b := (*[8]byte)(text[i:]); table[b[0]]&table[b[1]]&table[b[2]]&table[b[3]]&table[b[4]]&table[b[5]]&table[b[6]]&table[b[7]]&c == 0 {
				break
			}
		}
		for i < len(text) && table[text[i]]&c != 0 {
			i++
		}
		visit(start, i)
		start = i + 1
	}
}

// follower maps offsets in a shortened text back. step says how many bytes at an offset of the
// long one stand for how many of the short. Going forward costs only the distance.
func follower(step func(at int) (long, short int)) func(int) int {
	var longAt, shortAt int
	return func(wanted int) int {
		if wanted < shortAt {
			longAt, shortAt = 0, 0
		}
		for long, short := step(longAt); shortAt+short <= wanted; long, short = step(longAt) {
			longAt, shortAt = longAt+long, shortAt+short
		}
		return longAt
	}
}

// searchRun takes a run for base64 and for hex, from each place where a group could start.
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
	follow := follower(func(at int) (int, int) {
		if at < len(run) && classTable()[run[at]]&lineEnd != 0 {
			return 1, 0
		}
		return 1, 1
	})
	// A token's 20 bytes or more are ASCII, which few samples of chance digits give.
	eachText := func(first, last, group, bytesInGroup int, isText func([]byte) bool, decode func(into, from []byte) []byte) {
		// No token fits between two samples.
		const sample = 12
		step := 20/bytesInGroup*group - sample + group
		for shift := first; shift < first+group; shift++ {
			for at := shift; at+sample <= last; at += step {
				start := at
				for at+sample <= last && isText(digits[at:at+sample]) {
					at += step
				}
				if at > start {
					start = max(start-step-group, shift)
					scratch.decoded = decode(scratch.decoded[:0], digits[start:min(at+sample+group, last)])
					s.search(scratch.decoded, layer{depth + 1, true, func(i int) int { return place(follow(start + i*group/bytesInGroup)) }})
					if start == shift && at+sample > last && last-first > overlap {
						return // all of it is text this way, so it is none in another
					}
				}
			}
		}
	}
	isAllHex := false
	eachRun(digits, hexDigit, 40, func(start, end int) {
		isAllHex = end-start == len(digits)
		eachText(start, end, 2, 1, isTextInHex, decodeHex)
	})
	if !isAllHex {
		eachText(0, len(digits), 4, 3, isTextInBase64, decodeBase64)
	}
}

// isTextInBase64 checks the top bit of each byte of three groups.
func isTextInBase64(digits []byte) bool {
	d := (*[12]byte)(digits)
	return (sextets[d[0]]|sextets[d[4]]|sextets[d[8]])&32|(sextets[d[1]]|sextets[d[5]]|sextets[d[9]])&8|(sextets[d[2]]|sextets[d[6]]|sextets[d[10]])&2 == 0
}

func isTextInHex(digits []byte) bool {
	d := (*[12]byte)(digits)
	return max(d[0], d[2], d[4], d[6], d[8], d[10]) <= '7'
}

// sextets holds the value of each digit, in both of base64's alphabets.
var sextets = func() (values [256]byte) {
	for i, b := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/") {
		values[b] = byte(i)
	}
	values['-'], values['_'] = 62, 63
	return values
}()

// decodeBase64 takes either alphabet, which the library's does not.
func decodeBase64(into, digits []byte) []byte {
	size := base64.RawStdEncoding.DecodedLen(len(digits))
	into = slices.Grow(into, size+3)[:size+3]
	out := into
	for ; len(digits) >= 4; digits, out = digits[4:], out[3:] {
		group := uint32(sextets[digits[0]])<<18 | uint32(sextets[digits[1]])<<12 | uint32(sextets[digits[2]])<<6 | uint32(sextets[digits[3]])
		out[2], out[1], out[0] = byte(group), byte(group>>8), byte(group>>16)
	}
	var last [3]byte
	copy(last[:], digits)
	out[0], out[1] = sextets[last[0]]<<2|sextets[last[1]]>>4, sextets[last[1]]<<4|sextets[last[2]]>>2
	return into[:size]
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
		} else if at += end; !isEscape(text, at) {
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
				decoded, end = append(decoded, nibble(text[end+1])<<4|nibble(text[end+2])), end+2
			} else {
				decoded = append(decoded, b)
			}
		}
		s.scratch[l.depth].decoded = decoded
		follow := follower(func(i int) (int, int) {
			if isEscape(text, start+i) {
				return 3, 1
			}
			return 1, 1
		})
		s.search(decoded, layer{l.depth + 1, l.isDecoded, func(i int) int { return l.place(start + follow(i)) }})
	}
}

func nibble(digit byte) byte { return digit&15 + 9*(digit>>6) }
