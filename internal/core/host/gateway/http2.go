package gateway

import (
	"io"
	"strings"

	"golang.org/x/net/http2/hpack"
)

// From RFC 9113.
const (
	http2Line    = "PRI * HTTP/2.0\r\n"
	http2Preface = http2Line + "\r\nSM\r\n\r\n"

	frameHeaderSize   = 9
	frameHeaders      = 1
	frameContinuation = 9

	flagEndHeaders = 0x04
	flagPadded     = 0x08
	flagPriority   = 0x20
)

const errFrame = malformed("an HTTP/2 request that is malformed, or whose head is over 64 KiB")

// forwardHTTP2 checks the authority of each request in HTTP/2 without TLS. The preface's first line has been read.
func (s *session) forwardHTTP2(sent int) error {
	s.farewell = nil
	s.startClock()
	rest := make([]byte, len(http2Preface)-len(http2Line))
	if _, err := io.ReadFull(s.reader, rest); err != nil {
		return err
	} else if http2Line+string(rest) != http2Preface {
		return errFrame
	}
	var refused error
	decoder := hpack.NewDecoder(4096, func(f hpack.HeaderField) {
		if refused == nil && (f.Name == ":authority" || strings.EqualFold(f.Name, "host")) {
			refused = s.checkAuthority(s.tunnel.target, f.Value, "authority of a request")
		}
	})
	decoder.SetAllowedMaxDynamicTableSize(maxHandshake)
	for err := s.send([]byte(http2Preface[sent:])); ; {
		s.stopClock()
		var header []byte
		if err == nil {
			header, err = s.reader.Peek(frameHeaderSize)
		}
		switch {
		case err != nil:
			return err
		case header[3] == frameContinuation:
			return errFrame
		case header[3] != frameHeaders:
			err = s.pass(int64(frameHeaderSize + frameSize(header)))
			continue
		}
		s.startClock()
		var frames []byte
		if frames, err = readHeaderFrames(s.reader, decoder); refused != nil {
			return refused
		} else if err == nil {
			err = s.send(frames)
		}
	}
}

func frameSize(header []byte) int { return int(header[0])<<16 | int(header[1])<<8 | int(header[2]) }

// readHeaderFrames returns a HEADERS frame with its continuations, and gives their fields to decoder.
func readHeaderFrames(r io.Reader, decoder *hpack.Decoder) (frames []byte, err error) {
	for want := byte(frameHeaders); ; want = frameContinuation {
		var header, block []byte
		if frames, header, err = readMore(r, frames, frameHeaderSize); err != nil {
			return nil, err
		} else if header[3] != want || len(frames)+frameSize(header) > maxHandshake {
			return nil, errFrame
		} else if frames, block, err = readMore(r, frames, frameSize(header)); err != nil {
			return nil, err
		}
		flags, start, end := header[4], 0, len(block)
		if want == frameHeaders && flags&flagPadded != 0 && len(block) > 0 {
			start, end = 1, end-int(block[0])
		}
		if want == frameHeaders && flags&flagPriority != 0 {
			start += 5
		}
		if start > end {
			return nil, errFrame
		} else if _, err := decoder.Write(block[start:end]); err != nil {
			return nil, errFrame
		} else if flags&flagEndHeaders == 0 {
			continue
		} else if decoder.Close() != nil {
			return nil, errFrame
		}
		return frames, nil
	}
}

// readMore appends size bytes to data, and returns those apart too.
func readMore(r io.Reader, data []byte, size int) (all, added []byte, err error) {
	all = append(data, make([]byte, size)...) //nolint:gocritic // data is not used again
	_, err = io.ReadFull(r, all[len(data):])
	return all, all[len(data):], err
}
