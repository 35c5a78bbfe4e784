package secret

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// Leak is a token that was found. It holds no part of the token itself.
type Leak struct {
	Kind        string
	Line        int
	Fingerprint string
}

const (
	windowSize = 128 << 10
	// overlap is how much consecutive windows share. It is enough for a token that was encoded in hex twice.
	overlap = 2 << 10
	// maxLayers is how many encodings are undone.
	maxLayers = 2
	// shortestRun is the length of the last part of a Discord token, or of an AWS key in base64.
	shortestRun = 26
)

// Scanner finds tokens in what is written to it, in constant memory.
type Scanner struct {
	found  func(Leak)
	window []byte
	// from is the offset in window up to which tokens have been reported, and lines counts the line ends before it.
	from, lines int
	hits        []hit
	scratch     [maxLayers]struct{ digits, decoded []byte }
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
		s.window = append(s.window, rest[:size]...)
		rest = rest[size:]
		if len(s.window) == windowSize {
			s.report(windowSize - overlap)
			s.window = append(s.window[:0], s.window[windowSize-2*overlap:]...)
			s.from = overlap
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
	countTo := func(at int) {
		s.lines += bytes.Count(s.window[s.from:at], []byte("\n"))
		s.from = at
	}
	var last hit
	for _, h := range s.hits {
		// A hit at the same offset as the last is the same token, with another of its escapes undone.
		if h.at >= s.from && h.at < end && (last.Kind == "" || h.at != last.at) {
			countTo(h.at)
			h.Line = s.lines + 1
			if h.Leak != last.Leak {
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
	// isDecoded means that the text came out of base64 or hex. A match is then no accident, even with no word boundary.
	isDecoded bool
	// place maps an offset in this layer to an offset in the window.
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
		}
		if start, end := f.find(text, at, l.isDecoded); end > 0 {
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
		if l.depth < maxLayers {
			s.searchRun(text[start:end], l.depth, func(at int) int { return l.place(start + at) })
		}
	})
	if l.depth < maxLayers {
		s.searchEscaped(text, l)
	}
}

// eachRun visits each run of at least minSize bytes of class c, which must be a single class. It tests from the far end
// of each candidate, so it skips most other bytes.
func eachRun(text []byte, c class, minSize int, visit func(start, end int)) {
	table := classTable()
	for start := 0; start+minSize <= len(text); {
		i := start + minSize
		for i > start && table[text[i-1]]&c != 0 {
			i--
		}
		if i > start {
			start = i
			continue
		}
		for i += minSize; i+8 <= len(text); i += 8 {
			b := (*[8]byte)(text[i:])
			firstHalf := table[b[0]] & table[b[1]] & table[b[2]] & table[b[3]]
			secondHalf := table[b[4]] & table[b[5]] & table[b[6]] & table[b[7]]
			if firstHalf&secondHalf&c == 0 {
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
