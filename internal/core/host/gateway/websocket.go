package gateway

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/cordon/cordon/internal/feature/secret"
)

// From RFC 6455.
const (
	frameFinal    = 0x80
	frameReserved = 0x70
	frameControl  = 0x08
	frameMasked   = 0x80
	longestSmall  = 125
)

// cleanedFrames replaces within each message from a WebSocket's server. That changes lengths, so it makes the frames anew.
type cleanedFrames struct {
	io.WriteCloser
	from      *bufio.Reader
	replacers []*secret.Replacer
	streams   []*secret.Stream
	ready     bytes.Buffer
	chunk     []byte
	// left is what is to come of the server's frame, and first is that frame's first byte.
	left  uint64
	first byte
}

func cleanFrames(conn io.ReadWriteCloser, replacers []*secret.Replacer) io.ReadWriteCloser {
	c := &cleanedFrames{WriteCloser: conn, from: bufio.NewReader(conn), replacers: replacers, chunk: make([]byte, largeBuffer)}
	for _, replacer := range replacers {
		c.streams = append(c.streams, replacer.Stream())
	}
	return c
}

func (c *cleanedFrames) Read(buffer []byte) (int, error) {
	if c.ready.Len() == 0 {
		if err := c.advance(); err != nil {
			return 0, err
		}
	}
	return c.ready.Read(buffer)
}

var errWebSocket = errors.New("a WebSocket frame that cannot be checked")

func (c *cleanedFrames) readHeader() error {
	var header [10]byte
	if _, err := io.ReadFull(c.from, header[:2]); err != nil {
		return err
	}
	c.first, c.left = header[0], uint64(header[1])
	if c.first&frameReserved != 0 || c.left&frameMasked != 0 || (c.first&frameControl != 0 && c.left > longestSmall) {
		return errWebSocket
	} else if c.left <= longestSmall {
		return nil
	}
	_, err := io.ReadFull(c.from, header[len(header)-2-6*int(c.left-126):])
	c.left = binary.BigEndian.Uint64(header[2:])
	return err
}

// advance makes one frame.
func (c *cleanedFrames) advance() error {
	if c.left == 0 {
		if err := c.readHeader(); err != nil {
			return err
		}
	}
	data := c.chunk[:min(c.left, uint64(len(c.chunk)))]
	if _, err := io.ReadFull(c.from, data); err != nil {
		return err
	}
	first := c.first
	if c.left -= uint64(len(data)); c.left > 0 {
		first, c.first = first&^frameFinal, first&frameFinal
	}
	for i, stream := range c.streams {
		if first&frameControl == 0 {
			data = stream.Next(data, first&frameFinal != 0)
		} else {
			data = []byte(c.replacers[i].Text(string(data)))
			data = data[:min(len(data), longestSmall)]
		}
	}
	switch size := len(data); {
	case size <= longestSmall:
		c.ready.Write([]byte{first, byte(size)})
	case size < 1<<16:
		c.ready.Write(binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(size)))
	default:
		c.ready.Write(binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(size)))
	}
	c.ready.Write(data)
	return nil
}
