package secret

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sort"
)

// wrapWidth is the shortest line that is taken for wrapped base64 or hex, as xxd writes it.
const wrapWidth = 60

// wrapAt returns the length of the line end that data ends in, if the line before that is a wrapped one.
func wrapAt(data []byte) int {
	line := bytes.TrimSuffix(bytes.TrimSuffix(data, []byte("\n")), []byte("\r"))
	if len(line) < wrapWidth || spanBack(line[len(line)-wrapWidth:], word|symbol) < wrapWidth {
		return 0
	}
	return len(data) - len(line)
}

// unwrap joins each wrapped line to the next, and leaves the others out. place says where a byte came from.
func unwrap(data []byte) (joined []byte, place func(int) int) {
	var starts, sources []int // of each piece, in joined and in data
	at := 0
	continues := false
	for line := range bytes.Lines(data) {
		gap := wrapAt(line)
		// A stream may have passed on the start of the first line.
		if at == 0 && len(line) <= wrapWidth+1 {
			if text := bytes.TrimRight(line, "\r\n"); spanBack(text, word|symbol) == len(text) {
				gap = len(line) - len(text)
			}
		}
		if gap > 0 || continues {
			starts = append(starts, len(joined))
			sources = append(sources, at)
			joined = append(joined, line[:len(line)-gap]...)
		}
		at += len(line)
		continues = gap > 0
	}
	return joined, func(i int) int {
		piece := sort.SearchInts(starts, i+1) - 1
		return sources[piece] + i - starts[piece]
	}
}

// releasable returns how much of data can be passed on, because no unfinished value can start in it. It goes only by
// the kinds of byte, so the result reveals nothing of a value.
func (r *Replacer) releasable(data []byte) int {
	// Of a very long word, hold back only enough for the longest value with line wraps.
	cut := len(data)
	least := max(len(data)-r.longest-r.longest/8, 0)
	for cut > least {
		if b := data[cut-1]; r.mayBeInValue[b] {
			cut--
		} else if gap := wrapAt(data[:cut]); gap > 0 {
			cut -= gap
		} else {
			break
		}
	}
	return cut
}

// Stream replaces across the borders of chunks. It holds back the last word, until that ends.
type Stream struct {
	replacer  *Replacer
	held, out []byte
}

// Stream returns a new stream.
func (r *Replacer) Stream() *Stream { return &Stream{replacer: r} }

// Next returns what can be passed on, which is valid until the next call. After the last chunk, a stream starts anew.
func (s *Stream) Next(chunk []byte, isLast bool) []byte {
	if len(s.held) > 0 {
		s.held = append(s.held, chunk...)
		chunk = s.held
	}
	cut := len(chunk)
	done := 0
	if !isLast {
		cut = s.replacer.releasable(chunk)
	}
	s.out = s.out[:0]
	if cut > 0 {
		s.out, done = s.replacer.replace(s.out, chunk, cut)
	}
	s.held = append(s.held[:0], chunk[done:]...)
	return s.out
}

const chunkSize = 128 << 10

// Writer passes what it gets through a Stream.
type Writer struct {
	to     io.Writer
	stream *Stream
}

// Writer returns a writer that replaces values on their way to the given one.
func (r *Replacer) Writer(to io.Writer) *Writer { return &Writer{to, r.Stream()} }

func (w *Writer) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, chunkSize) {
		if err := w.send(w.stream.Next(chunk, false)); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// Close writes what was held back. The Writer can be used again, and the underlying writer stays open.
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

// Reader returns a reader that replaces values. If from fails, it drops what it has held back, as that may be most of a
// value.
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
