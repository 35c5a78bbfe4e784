package intercept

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
	// maxShortLength is the longest payload whose length fits the second byte, and the limit for control frames.
	maxShortLength = 125
)

// maxFramePart is the most that is buffered of a frame. A longer frame is passed on in fragments.
const maxFramePart = 64 << 10

// webSocketCleaner takes real values out of each message from a WebSocket's server. That changes lengths, so it writes
// the frames anew. What the client sends passes unchanged.
type webSocketCleaner struct {
	io.WriteCloser
	from      *bufio.Reader
	replacers []*secret.Replacer
	streams   []*secret.Stream
	ready     bytes.Buffer
	chunk     []byte
	// left is the number of unread bytes in the server's current frame, and first is that frame's first byte.
	left  uint64
	first byte
}

func cleanWebSocket(conn io.ReadWriteCloser, replacers []*secret.Replacer) io.ReadWriteCloser {
	c := &webSocketCleaner{
		WriteCloser: conn,
		from:        bufio.NewReader(conn),
		replacers:   replacers,
		chunk:       make([]byte, maxFramePart),
	}
	for _, replacer := range replacers {
		c.streams = append(c.streams, replacer.Stream())
	}
	return c
}

func (c *webSocketCleaner) Read(buffer []byte) (int, error) {
	if c.ready.Len() == 0 {
		if err := c.nextFrame(); err != nil {
			return 0, err
		}
	}
	return c.ready.Read(buffer)
}

var errWebSocket = errors.New("a WebSocket frame that cannot be checked")

func (c *webSocketCleaner) readHeader() error {
	var header [2]byte
	if _, err := io.ReadFull(c.from, header[:]); err != nil {
		return err
	}
	c.first = header[0]
	c.left = uint64(header[1])
	isLongControl := c.first&frameControl != 0 && c.left > maxShortLength
	if c.first&frameReserved != 0 || c.left&frameMasked != 0 || isLongControl {
		return errWebSocket
	}
	var err error
	c.left, err = readLength(c.from, c.left)
	return err
}

// nextFrame cleans the next frame, or part of one, into c.ready.
func (c *webSocketCleaner) nextFrame() error {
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
	c.left -= uint64(len(data))
	if c.left > 0 {
		// This part is not the last, and the next is a continuation frame.
		first &^= frameFinal
		c.first &= frameFinal
	}
	for i, stream := range c.streams {
		if first&frameControl == 0 {
			data = stream.Next(data, first&frameFinal != 0)
		} else {
			data = []byte(c.replacers[i].Text(string(data)))
			data = data[:min(len(data), maxShortLength)]
		}
	}
	switch size := len(data); {
	case size <= maxShortLength:
		c.ready.Write([]byte{first, byte(size)})
	case size < 1<<16:
		c.ready.Write(binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(size)))
	default:
		c.ready.Write(binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(size)))
	}
	c.ready.Write(data)
	return nil
}
