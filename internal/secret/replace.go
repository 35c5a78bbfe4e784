package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
)

// Shortest is the fewest bytes that a value must have to be replaced.
const Shortest = gramSize

// pattern is one encoding of one value.
type pattern struct {
	text, with string
	alphabet   *alphabet
}

// Replacer replaces values, also in base64, hex, URLs and JSON. Once it is filled, it is safe to share.
type Replacer struct {
	values  []string
	filter  gramFilter
	byGram  map[uint32][]*pattern
	byFirst [256][]*pattern
}

// Redact has value replaced by label, in whatever encoding. So is each long line of it, as YAML or a diff would part them.
func (r *Replacer) Redact(value, label string) {
	const longLine = 20
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); line != value && len(line) >= longLine && !strings.HasPrefix(line, "-----") {
			r.add(line, label, inText())
		}
	}
	r.addEncodings(value, func(func(string) string) string { return label })
	// Here it is known where the value ends, so no bit of its last byte need be left.
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawStdEncoding} {
		if len(value) >= shortestEncoded {
			r.add(encoding.EncodeToString([]byte(value)), label, inBase64())
		}
	}
}

// Swap has value replaced by other, in the same encoding.
func (r *Replacer) Swap(value, other string) {
	r.addEncodings(value, func(encode func(string) string) string { return encode(other) })
	if padded := base64.StdEncoding.EncodeToString; len(value) >= shortestEncoded && len(value)%3 != 0 {
		r.add(padded([]byte(value)), padded([]byte(other)), inBase64())
	}
}

// Exactly has only that very text replaced.
func (r *Replacer) Exactly(text, with string) { r.add(text, with, asItIs()) }

// shortestEncoded keeps the encodings of a short value from matching by chance.
const shortestEncoded = 6

func (r *Replacer) addEncodings(value string, with func(encode func(string) string) string) {
	r.values = append(r.values, value)
	plain := with(func(text string) string { return text })
	if r.add(value, plain, inText()); strings.ContainsAny(value, "%\\\r") {
		// It may look as if it held an escape.
		r.Exactly(value, plain)
		r.add(value, plain, inJSON())
	}
	if ascii := inASCIIJSON(value); ascii != value {
		r.add(ascii, plain, asItIs())
	}
	if len(value) < shortestEncoded {
		return
	}
	toHex := func(text string) string { return hex.EncodeToString([]byte(text)) }
	r.add(toHex(value), with(toHex), inHex())
	for shift := range 3 {
		r.add(base64Core(value, shift), with(func(text string) string { return base64Core(text, shift) }), inBase64())
	}
}

func (r *Replacer) add(text, with string, a *alphabet) {
	if len(text) < gramSize {
		return
	} else if r.byGram == nil {
		r.byGram = map[uint32][]*pattern{}
	}
	p := &pattern{text, with, a}
	const gaps = "\r\n :"
	var spell func(start string, i int)
	spell = func(start string, i int) {
		if len(start) >= gramSize {
			gram := gramAt([]byte(start))
			r.filter.add(gram)
			r.byGram[gram], r.byFirst[start[0]] = including(r.byGram[gram], p), including(r.byFirst[start[0]], p)
			return
		}
		for _, spelling := range a[text[i]] {
			// A gap before a value is no part of it.
			if i > 0 || strings.ContainsAny(text[:1], gaps) || !strings.ContainsAny(spelling[:1], gaps) {
				spell(start+spelling, i+1)
			}
		}
	}
	spell("", 0)
}

func including(patterns []*pattern, p *pattern) []*pattern {
	if len(patterns) > 0 && patterns[len(patterns)-1] == p {
		return patterns
	}
	return append(patterns, p)
}

// match returns how many bytes of data spell p, or 0. isOpen means that more data could change that.
func (p *pattern) match(data []byte) (size int, isOpen bool) {
	for i := range len(p.text) {
		rest, found := data[size:], false
		for _, spelling := range p.alphabet[p.text[i]] {
			if len(rest) < len(spelling) {
				isOpen = isOpen || spelling[:len(rest)] == string(rest)
			} else if found = rest[0] == spelling[0] && string(rest[:len(spelling)]) == spelling; found {
				size += len(spelling)
				break
			}
		}
		if !found {
			return 0, isOpen
		}
	}
	return size, isOpen
}

// replace appends data to out. Unless that is the last, it stops where a value may have begun, and says how far it got.
func (r *Replacer) replace(out, data []byte, isLast bool) (_ []byte, done int) {
	for i := r.filter.next(data, 0); i < len(data); i = r.filter.next(data, i) {
		candidates := r.byFirst[data[i]]
		if len(data)-i >= gramSize {
			candidates = r.byGram[gramAt(data[i:])]
		}
		longest, with := 0, ""
		for _, p := range candidates {
			if size, isOpen := p.match(data[i:]); isOpen && !isLast {
				return append(out, data[done:i]...), i
			} else if size > longest {
				longest, with = size, p.with
			}
		}
		if longest > 0 {
			out, done = append(append(out, data[done:i]...), with...), i+longest
		}
		i += max(longest, 1)
	}
	return append(out, data[done:]...), len(data)
}

// Text replaces within one whole text.
func (r *Replacer) Text(text string) string {
	out, _ := r.replace(nil, []byte(text), true)
	return string(out)
}

// HoldsInAnyCase reports whether text has a value, in plain.
func (r *Replacer) HoldsInAnyCase(text string) bool {
	return slices.ContainsFunc(r.values, func(value string) bool {
		return len(text) >= len(value) && strings.Contains(strings.ToLower(text), strings.ToLower(value))
	})
}

// Stream replaces across the borders of chunks. It holds back only what could be the start of a value.
type Stream struct {
	replacer  *Replacer
	held, out []byte
}

// Stream starts one.
func (r *Replacer) Stream() *Stream { return &Stream{replacer: r} }

// Next returns what can be passed on, which is good until the next call. After the last chunk, a stream starts anew.
func (s *Stream) Next(chunk []byte, isLast bool) []byte {
	if len(s.held) > 0 {
		s.held = append(s.held, chunk...)
		chunk = s.held
	}
	var done int
	s.out, done = s.replacer.replace(s.out[:0], chunk, isLast)
	s.held = append(s.held[:0], chunk[done:]...)
	return s.out
}

const chunkSize = 32 << 10

// Writer passes what it gets through a Stream.
type Writer struct {
	to     io.Writer
	stream *Stream
}

// Writer returns one that writes to to.
func (r *Replacer) Writer(to io.Writer) *Writer { return &Writer{to, r.Stream()} }

func (w *Writer) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, chunkSize) {
		if err := w.send(w.stream.Next(chunk, false)); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// Close writes what was held back. The Writer can be used again, and to stays open.
func (w *Writer) Close() error { return w.send(w.stream.Next(nil, true)) }

func (w *Writer) send(data []byte) (err error) {
	if len(data) > 0 {
		_, err = w.to.Write(data)
	}
	return err
}

type reader struct {
	from   io.Reader
	stream *Stream
	ready  bytes.Reader
	err    error
}

// Reader drops what it holds if from fails, as that may be most of a value.
func (r *Replacer) Reader(from io.Reader) io.Reader { return &reader{from: from, stream: r.Stream()} }

func (r *reader) Read(buffer []byte) (int, error) {
	for r.ready.Len() == 0 && len(buffer) > 0 {
		if r.err != nil {
			return 0, r.err
		}
		var size int
		size, r.err = r.from.Read(buffer)
		r.ready.Reset(r.stream.Next(buffer[:size], errors.Is(r.err, io.EOF)))
	}
	return r.ready.Read(buffer)
}
