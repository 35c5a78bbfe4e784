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
	var starts, sources []int // of each piece
	at, goesOn := 0, false
	for line := range bytes.Lines(data) {
		gap := wrapAt(line)
		// A stream may have passed on the start of the first line.
		if at == 0 && len(line) <= wrapWidth+1 {
			if text := bytes.TrimRight(line, "\r\n"); spanBack(text, word|symbol) == len(text) {
				gap = len(line) - len(text)
			}
		}
		if gap > 0 || goesOn {
			starts, sources = append(starts, len(joined)), append(sources, at)
			joined = append(joined, line[:len(line)-gap]...)
		}
		at, goesOn = at+len(line), gap > 0
	}
	return joined, func(i int) int {
		piece := sort.SearchInts(starts, i+1) - 1
		return sources[piece] + i - starts[piece]
	}
}

// settled returns how much of data no value could reach back into. It goes by kinds of byte alone.
func (r *Replacer) settled(data []byte) int {
	// What is held of a very long word has room for the longest value, wrapped.
	cut, least := len(data), max(len(data)-r.longest-r.longest/8, 0)
	for cut > least {
		if b := data[cut-1]; r.mayHold[b] {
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

// Stream starts one.
func (r *Replacer) Stream() *Stream { return &Stream{replacer: r} }

// Next returns what can be passed on, which is good until the next call. After the last chunk, a stream starts anew.
func (s *Stream) Next(chunk []byte, isLast bool) []byte {
	if len(s.held) > 0 {
		s.held = append(s.held, chunk...)
		chunk = s.held
	}
	cut, done := len(chunk), 0
	if !isLast {
		cut = s.replacer.settled(chunk)
	}
	if s.out = s.out[:0]; cut > 0 {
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
