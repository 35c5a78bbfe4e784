package intercept

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
)

// checkMessages has each message from a WebSocket's client checked as a JSON body is. One that holds a foreign key is
// cut off before its end, and the connection closes.
func (k *keyCheck) checkMessages(response *http.Response) {
	server, isUpgraded := response.Body.(io.ReadWriteCloser)
	if !isUpgraded || response.StatusCode != http.StatusSwitchingProtocols {
		return
	}
	fromClient, toCheck := io.Pipe()
	response.Body = checkedSocket{server, toCheck}
	go func() {
		fromClient.CloseWithError(relayMessages(fromClient, server, k.checkMessageField))
		_ = server.Close()
	}()
}

type checkedSocket struct {
	io.ReadCloser
	toCheck *io.PipeWriter
}

func (c checkedSocket) Write(data []byte) (int, error) { return c.toCheck.Write(data) }

// Close gives the check a moment to send the last message.
func (c checkedSocket) Close() error {
	time.AfterFunc(gateway.Linger, func() { _ = c.ReadCloser.Close() })
	return c.toCheck.Close()
}

func (k *keyCheck) checkMessageField(f field) error {
	// Such a message logs in anew, whatever key the handshake had.
	if k.isForeignField(f, k.isLoginField(f) || isOneOf(f.parent, messageEnvelopes)) {
		return k.refuse("the WebSocket message's field " + f.name)
	}
	return nil
}

// relayMessages passes frames on unchanged. It holds back the end of each message until all its fields are visited.
func relayMessages(from io.Reader, to io.Writer, visit func(field) error) error {
	out := bufio.NewWriter(to)
	frames := &clientFrames{from: &laggingReader{from: from, to: out}, out: out}
	message := bufio.NewReader(frames)
	for {
		frames.isLast = false
		message.Reset(frames)
		// A message need not be JSON.
		if err := scanJSON(message, visit); gateway.IsBlocked(err) {
			return err
		}
		_, _ = io.Copy(io.Discard, message)
		if frames.err != nil {
			return frames.err
		}
		if err := frames.release(); err != nil {
			return err
		}
	}
}

// clientFrames reads the content of one message. It never reads ahead, so that nothing of the next is released with it.
type clientFrames struct {
	from *laggingReader
	out  *bufio.Writer
	// left is the number of unread bytes in the current frame, and done the number of those before them.
	left, done uint64
	mask       [4]byte
	isLast     bool
	err        error
}

func (c *clientFrames) Read(buffer []byte) (size int, err error) {
	for c.left == 0 && !c.isLast && c.err == nil {
		c.err = c.readHeader()
	}
	if c.err != nil || c.left == 0 {
		return 0, io.EOF
	}
	size, c.err = c.from.Read(buffer[:min(uint64(len(buffer)), c.left)])
	for i := range size {
		buffer[i] ^= c.mask[(c.done+uint64(i))%4]
	}
	c.left -= uint64(size)
	c.done += uint64(size)
	return size, nil
}

// readHeader passes on a control frame whole, as one may stand between the frames of a message.
func (c *clientFrames) readHeader() error {
	var header [2]byte
	if _, err := io.ReadFull(c.from, header[:]); err != nil {
		return err
	}
	size := uint64(header[1] &^ frameMasked)
	isControl := header[0]&frameControl != 0
	if header[0]&frameReserved != 0 || (isControl && size > maxShortLength) {
		return errWebSocket
	}
	size, err := readLength(c.from, size)
	c.mask = [4]byte{}
	if err == nil && header[1]&frameMasked != 0 {
		_, err = io.ReadFull(c.from, c.mask[:])
	}
	if err != nil {
		return err
	}
	if isControl {
		if _, err := io.CopyN(io.Discard, c.from, int64(size)); err != nil {
			return err
		}
		return c.release()
	}
	c.left, c.done, c.isLast = size, 0, header[0]&frameFinal != 0
	return nil
}

// release sends all that has been read.
func (c *clientFrames) release() error {
	_, err := c.out.Write(c.from.held)
	c.from.held = c.from.held[:0]
	return errors.Join(err, c.out.Flush())
}

// readLength takes the length in a frame's second byte. The real one follows in 2 bytes after 126, or in 8 after 127.
func readLength(from io.Reader, short uint64) (uint64, error) {
	if short <= maxShortLength {
		return short, nil
	}
	var length [8]byte
	unread := length[:]
	if short == 126 {
		unread = length[6:]
	}
	_, err := io.ReadFull(from, unread)
	return binary.BigEndian.Uint64(length[:]), err
}
