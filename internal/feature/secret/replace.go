package secret

import (
	"cmp"
	"crypto/subtle"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	// Shortest is the fewest bytes that a value must have to be replaced.
	Shortest = 4
	// shortestRecoded keeps the base64 of a short value from matching by chance.
	shortestRecoded = 6
	anchorSize      = 16
)

// Replacer replaces values, also in base64, hex, URLs and JSON. Once it is filled, it is safe to share.
//
// The text may come from an attacker who wants to learn a value, and who sees what is passed on and when. So neither
// what is held back nor the time taken depends on how much of a value the text has right.
type Replacer struct {
	groups []*group
	// mayBeInValue marks the bytes that can occur in a value. It goes by broad kinds, so as not to reveal a value's
	// bytes.
	mayBeInValue [256]bool
	// longest is at least the length of each pattern.
	longest int
}

// group holds the patterns whose anchors have the same size. An anchor is the slice of a pattern that is looked up by
// hash. It lies near the pattern's end, as the start of a token is often public. A pattern has an anchor at each of
// stride consecutive offsets, so only every stride-th offset of a text needs a look-up.
type group struct {
	size, stride int
	mask, key    [2]uint64
	filter       [1 << 15]bool
	byAnchor     map[[2]uint64][]pattern
}

type pattern struct {
	text []byte
	with string
	// at is where the anchor starts.
	at int
}

// Redact adds a value, to be replaced by label. Each of its lines is added too, as a stream, YAML or a diff may
// separate them.
func (r *Replacer) Redact(value, label string) {
	const shortestLine = 8
	r.addEncodings(value, func(encoding) string { return label })
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if line != value && len(line) >= shortestLine && !strings.HasPrefix(line, "-----") {
			r.Exactly(line, label)
		}
	}
}

// Swap adds a value, to be replaced by other in the same encoding.
func (r *Replacer) Swap(value, other string) {
	r.addEncodings(value, func(encode encoding) string { return encode(other) })
}

func (r *Replacer) addEncodings(value string, with func(encoding) string) {
	if len(value) < Shortest {
		return
	}
	all := escapings()
	if len(value) >= shortestRecoded {
		all = append(all, recodings()...)
	}
	for _, encode := range all {
		r.Exactly(encode(value), with(encode))
	}
}

// Exactly adds one text, in no other encoding. If the text was added before, the earlier replacement stays.
func (r *Replacer) Exactly(text, with string) {
	size, stride := anchorSize, 4
	for len(text) < size+stride-1 {
		size /= 2
		stride /= 2
		if stride == 0 {
			return
		}
	}
	i := slices.IndexFunc(r.groups, func(g *group) bool { return g.size == size })
	if i < 0 {
		i = len(r.groups)
		r.groups = append(r.groups, &group{
			size:     size,
			stride:   stride,
			mask:     wordsOf(slices.Repeat([]byte{0xff}, size)),
			key:      [2]uint64{rand.Uint64(), rand.Uint64()},
			byAnchor: map[[2]uint64][]pattern{},
		})
	}
	g := r.groups[i]
	data := []byte(text)
	for at := len(text) - size; at > len(text)-size-stride; at-- {
		anchor := wordsOf(data[at : at+size])
		isSame := func(p pattern) bool { return p.at == at && string(p.text) == text }
		if slices.ContainsFunc(g.byAnchor[anchor], isSame) {
			return
		}
		*g.slot(anchor[0], anchor[1]) = true
		g.byAnchor[anchor] = append(g.byAnchor[anchor], pattern{data, with, at})
	}
	// Rounding up keeps the amount that a stream holds back from revealing the length of a value.
	const step = 4096
	r.longest = max(r.longest, (len(text)/step+1)*step)
	r.addKindsOf("a" + text)
}

func kindOf(b byte) byte {
	switch {
	case classTable()[b]&(word|symbol) != 0 || strings.IndexByte(`=.~%\`, b) >= 0:
		return 'a'
	case b <= ' ':
		return b
	case b < 0x80:
		return '!'
	}
	return 0x80
}

func (r *Replacer) addKindsOf(text string) {
	for _, b := range []byte(text) {
		if r.mayBeInValue[b] || b == '\n' || b == '\r' {
			continue
		}
		for other := range r.mayBeInValue {
			r.mayBeInValue[other] = r.mayBeInValue[other] || kindOf(byte(other)) == kindOf(b)
		}
	}
}

// wordsOf packs up to 16 bytes into two words.
func wordsOf(data []byte) [2]uint64 {
	var padded [anchorSize]byte
	copy(padded[:], data)
	return [2]uint64{binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:])}
}

func (g *group) slot(first, second uint64) *bool {
	high, low := bits.Mul64(first^g.key[0], second^g.key[1])
	return &g.filter[(high^low)%uint64(len(g.filter))]
}

// next returns the first place from i on where an anchor may start, or where fewer than 16 bytes are left.
func (g *group) next(data []byte, i int) int {
	for first, second := g.mask[0], g.mask[1]; i+anchorSize <= len(data); i += g.stride {
		window := (*[anchorSize]byte)(data[i:])
		low, high := binary.LittleEndian.Uint64(window[:8]), binary.LittleEndian.Uint64(window[8:])
		if *g.slot(low&first, high&second) {
			break
		}
	}
	return i
}

type match struct {
	start, end int
	with       string
}

func (r *Replacer) find(data []byte) (matches []match) {
	for _, g := range r.groups {
		for i := g.next(data, 0); i+g.size <= len(data); i = g.next(data, i+g.stride) {
			for _, p := range g.byAnchor[wordsOf(data[i:i+g.size])] {
				start, end := i-p.at, i-p.at+len(p.text)
				if start >= 0 && end <= len(data) && subtle.ConstantTimeCompare(data[start:end], p.text) == 1 {
					matches = append(matches, match{start, end, p.with})
				}
			}
		}
	}
	return matches
}

// replace appends data to out, up to cut or the end of a value that starts before that, and says how far it got.
func (r *Replacer) replace(out, data []byte, cut int) (_ []byte, done int) {
	matches := r.find(data)
	if joined, place := unwrap(data); joined != nil {
		for _, m := range r.find(joined) {
			matches = append(matches, match{place(m.start), place(m.end-1) + 1, m.with})
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	for _, m := range matches {
		if m.start >= max(cut, done) {
			break
		}
		if m.start >= done {
			out = append(append(out, data[done:m.start]...), m.with...)
		}
		done = max(done, m.end) // so that no part is left of two matches that overlap
	}
	cut = max(cut, done)
	return append(out, data[done:cut]...), cut
}

// Text replaces within one whole text.
func (r *Replacer) Text(text string) string {
	if len(text) < Shortest {
		return text
	}
	out, _ := r.replace(nil, []byte(text), len(text))
	return string(out)
}
