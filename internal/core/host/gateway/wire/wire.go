// Package wire holds the socket helpers that the gateway and the interceptor share, such as bounded reads. It makes
// no decisions.
package wire

import (
	"bufio"
	"errors"
	"io"
	"net"
	"strings"
)

// MaxHandshake is the most bytes that are buffered of a handshake, or of a request's head.
const MaxHandshake = 64 << 10

// MalformedError describes input that cannot be checked. The gateway reports it as a block.
type MalformedError string

func (m MalformedError) Error() string { return string(m) }

// IsMalformed reports whether err is a MalformedError.
func IsMalformed(err error) bool {
	_, is := errors.AsType[MalformedError](err)
	return is
}

// ErrTooLong is ReadLine's error for a line over its limit.
const ErrTooLong = MalformedError("an HTTP request whose head is over 64 KiB")

// ReadLine reads a line of at most limit bytes, including its line ending.
func ReadLine(r *bufio.Reader, limit int) (line []byte, err error) {
	for {
		part, err := r.ReadSlice('\n')
		line = append(line, part...)
		if len(line) > limit {
			return nil, ErrTooLong
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// TrimLineEnd removes a final LF or CRLF.
func TrimLineEnd(line []byte) string {
	return strings.TrimSuffix(strings.TrimSuffix(string(line), "\n"), "\r")
}

// ReadMore reads exactly size bytes and appends them to data. It returns the whole, and the part that was added.
func ReadMore(r io.Reader, data []byte, size int) (all, added []byte, err error) {
	all = append(data, make([]byte, size)...) //nolint:gocritic // data is not used again
	_, err = io.ReadFull(r, all[len(data):])
	return all, all[len(data):], err
}

// NoReadAhead returns a reader that takes one byte at a time, so whatever follows a reply stays in r.
func NoReadAhead(r io.Reader) *bufio.Reader { return bufio.NewReader(oneByteReader{r}) }

type oneByteReader struct{ io.Reader }

func (r oneByteReader) Read(buffer []byte) (int, error) {
	return r.Reader.Read(buffer[:min(len(buffer), 1)])
}

// CloseWrite closes the sending half of conn, if conn supports that.
func CloseWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

// Encryption says whether the gateway itself speaks TLS to a server.
type Encryption uint8

// The values of Encryption. A tunnel is Plain even if the client speaks TLS through it.
const (
	Plain Encryption = iota
	TLS
)
