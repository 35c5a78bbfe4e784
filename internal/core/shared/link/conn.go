package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
)

// The most bytes that each end accepts in one message.
const (
	MaxToInit       = 64 << 20
	MaxToSupervisor = 64 << 10
)

const (
	headerSize = 4
	// MaxFDs is the most descriptors that come with one message.
	MaxFDs = 32
)

// Conn is one end of a link. Any goroutine may send; one at a time may receive.
type Conn struct {
	file    *os.File
	raw     syscall.RawConn
	limit   uint32
	sending sync.Mutex
}

// NewConn takes over a stream socket. limit bounds the messages that it receives.
func NewConn(fd int, limit uint32) *Conn {
	file := os.NewFile(uintptr(fd), "link")
	raw, _ := file.SyscallConn() // fails only for a nil file
	return &Conn{file: file, raw: raw, limit: limit}
}

// Close ends the link, also for a Receive that is waiting.
func (c *Conn) Close() error {
	_ = c.raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	return c.file.Close()
}

// Raw returns the socket, to set options on or to peek at.
func (c *Conn) Raw() syscall.RawConn { return c.raw }

// Send writes a message, with copies of some descriptors.
func (c *Conn) Send(m *Message, fds ...int) error {
	frame := m.Frame()
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	var err error
	closed := c.raw.Write(func(fd uintptr) bool {
		for len(frame) > 0 {
			var sent int
			if sent, err = syscall.SendmsgN(int(fd), frame, rights, nil, sendFlags); err == nil {
				frame, rights = frame[sent:], nil
			} else if !errors.Is(err, syscall.EINTR) {
				break
			}
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	return errors.Join(closed, err)
}

// Receive reads a message. The caller owns the descriptors that came with it.
func (c *Conn) Receive() (m *Message, fds []int, err error) {
	var header [headerSize]byte
	got, fds, err := c.receiveRights(header[:])
	if err == nil {
		m, err = ReadMessage(io.MultiReader(bytes.NewReader(header[:got]), c.file), c.limit)
	}
	if err != nil {
		CloseAll(fds)
		return nil, nil, err
	}
	return m, fds, nil
}

// Frame encodes a message, with its length in front.
func (m *Message) Frame() []byte {
	frame := m.appendTo(make([]byte, headerSize, 64+100*(len(m.Walls.Mounts)+len(m.Command.Env))))
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-headerSize))
	return frame
}

// ReadMessage reads one frame of at most limit bytes.
func ReadMessage(from io.Reader, limit uint32) (*Message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(header[:])
	if size > limit {
		return nil, fmt.Errorf("a message of %d bytes is over the link's limit of %d", size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(from, body); err != nil {
		return nil, err
	}
	return decode(body)
}

// receiveRights reads the first bytes of a frame, with which the descriptors arrive.
func (c *Conn) receiveRights(buffer []byte) (got int, fds []int, err error) {
	control := make([]byte, syscall.CmsgSpace(4*MaxFDs))
	var controlSize int
	closed := c.raw.Read(func(fd uintptr) bool {
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			got, controlSize, _, _, err = syscall.Recvmsg(int(fd), buffer, control, receiveFlags)
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	if err = errors.Join(closed, err); err != nil {
		return 0, nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlSize])
	for i := range messages {
		rights, _ := syscall.ParseUnixRights(&messages[i])
		fds = append(fds, rights...)
	}
	if receiveFlags == 0 { // macOS has no MSG_CMSG_CLOEXEC
		for _, fd := range fds {
			syscall.CloseOnExec(fd)
		}
	}
	return got, fds, err
}

// CloseAll closes descriptors, and ignores errors.
func CloseAll(fds []int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}
