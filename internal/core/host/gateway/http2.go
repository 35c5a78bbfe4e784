package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
)

const (
	http2FirstLine  = "PRI * HTTP/2.0\r\n" // of http2.ClientPreface
	frameHeaderSize = 9

	errMalformedFrame = wire.MalformedError("an HTTP/2 request that is malformed, or whose head is over 64 KiB")
)

// forwardHTTP2 checks the authority of each request in HTTP/2 without TLS. The frames reach the server unchanged.
func (s *Session) forwardHTTP2(line firstLine) error {
	s.errorReply = nil
	s.StartTimer()
	preface, _, err := wire.ReadMore(s.reader, []byte(http2FirstLine), len(http2.ClientPreface)-len(http2FirstLine))
	if err != nil {
		return err
	}
	if string(preface) != http2.ClientPreface {
		return errMalformedFrame
	}
	var blocked error
	decoder := hpack.NewDecoder(4096, func(f hpack.HeaderField) {
		if blocked == nil && (f.Name == ":authority" || strings.EqualFold(f.Name, "host")) {
			blocked = s.gateway.CheckAuthority(s.server.target, f.Value, "authority of a request")
		}
	})
	decoder.SetAllowedMaxDynamicTableSize(wire.MaxHandshake)
	err = s.Send(preface[line.sent:])
	for err == nil {
		s.stopTimer()
		var header http2.FrameHeader
		header, err = peekFrameHeader(s.reader)
		switch {
		case err != nil:
		case header.Type == http2.FrameContinuation:
			err = errMalformedFrame
		case header.Type != http2.FrameHeaders:
			err = s.relayN(frameHeaderSize + int64(header.Length))
		default:
			s.StartTimer()
			var frames []byte
			frames, err = readHeaderFrames(s.reader, decoder)
			err = cmp.Or(blocked, err)
			if err == nil {
				err = s.Send(frames)
			}
		}
	}
	return err
}

func peekFrameHeader(r *bufio.Reader) (http2.FrameHeader, error) {
	data, err := r.Peek(frameHeaderSize)
	if err != nil {
		return http2.FrameHeader{}, err
	}
	return http2.ReadFrameHeader(bytes.NewReader(data))
}

// headerFrame is a HEADERS or CONTINUATION frame.
type headerFrame interface {
	HeaderBlockFragment() []byte
	HeadersEnded() bool
}

// readHeaderFrames returns a HEADERS frame and its continuations as they were sent, and feeds their fields to decoder.
// The framer's ReadMetaHeaders is not used, as it hides the fields that follow one that it takes for invalid.
func readHeaderFrames(r *bufio.Reader, decoder *hpack.Decoder) (frames []byte, err error) {
	// The framer reads from a buffer, so each of its errors is about the frame, and none about the connection.
	var unparsed bytes.Buffer
	framer := http2.NewFramer(io.Discard, &unparsed)
	for want := http2.FrameHeaders; ; want = http2.FrameContinuation {
		header, err := peekFrameHeader(r)
		if err != nil {
			return nil, err
		}
		size := frameHeaderSize + int(header.Length)
		if header.Type != want || len(frames)+size > wire.MaxHandshake {
			return nil, errMalformedFrame
		}
		var data []byte
		if frames, data, err = wire.ReadMore(r, frames, size); err != nil {
			return nil, err
		}
		unparsed.Write(data)
		parsed, err := framer.ReadFrame()
		frame, isHeader := parsed.(headerFrame)
		if err != nil || !isHeader {
			return nil, errMalformedFrame
		}
		if _, err := decoder.Write(frame.HeaderBlockFragment()); err != nil {
			return nil, errMalformedFrame
		}
		if frame.HeadersEnded() {
			break
		}
	}
	if decoder.Close() != nil {
		return nil, errMalformedFrame
	}
	return frames, nil
}
