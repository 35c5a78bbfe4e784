// Package bridge carries the link over one byte stream, for an init that cannot be handed a descriptor. Each descriptor
// becomes a multiplexed stream of its own, and a descriptor again at the other end.
//
// Host and Guest are the two ends. Start with host.go, which must distrust everything that the guest sends.
package bridge

import (
	"errors"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// Multiplex carries many streams over one. isHost must be true at exactly one end. Close on a stream ends only its
// writing side.
func Multiplex(stream io.ReadWriteCloser, isHost bool) *yamux.Session {
	return multiplex(stream, isHost, yamux.DefaultConfig())
}

func multiplex(stream io.ReadWriteCloser, isHost bool, config *yamux.Config) *yamux.Session {
	// Either end may be stopped for as long as the user likes.
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = math.MaxInt64
	config.StreamOpenTimeout = 0
	config.StreamCloseTimeout = 0
	config.LogOutput = io.Discard
	start := yamux.Server
	if isHost {
		start = yamux.Client
	}
	session, _ := start(stream, config) // fails only for a bad config
	return session
}

// Join makes one stream of two pipes.
func Join(from io.ReadCloser, to io.WriteCloser) io.ReadWriteCloser { return joined{from, to} }

type joined struct {
	io.ReadCloser
	to io.WriteCloser
}

func (j joined) Write(data []byte) (int, error) { return j.to.Write(data) }

func (j joined) Close() error { return errors.Join(j.to.Close(), j.ReadCloser.Close()) }

// endpoint is either end of a bridge. A message's streams are opened just before the message is sent, so they arrive in
// the order of the messages.
type endpoint struct {
	session *yamux.Session
	control net.Conn   // carries the messages
	local   *link.Conn // leads to the supervisor or to init, whichever is at this end
	sending sync.Mutex
	// spliced holds the streams that are joined to sockets, of which there may be many.
	spliced sync.Map
	isOver  atomic.Bool
}

func (s *endpoint) multiplex(stream io.ReadWriteCloser, isHost bool) {
	s.session = Multiplex(wakeOnClose{stream, s}, isHost)
}

// wake ends the pending reads of a session that is about to close. In yamux, each read spins until the close reaches
// its stream, and a thousand of them delay the close by a minute.
func (s *endpoint) wake() {
	s.isOver.Store(true)
	for stream := range s.spliced.Range {
		_ = stream.(net.Conn).SetReadDeadline(time.Unix(1, 0)) // what has come can still be read
	}
}

type wakeOnClose struct {
	io.ReadWriteCloser
	endpoint *endpoint
}

func (w wakeOnClose) Read(data []byte) (int, error) {
	size, err := w.ReadWriteCloser.Read(data)
	if err != nil {
		w.endpoint.wake()
	}
	return size, err
}

func (w wakeOnClose) Close() error {
	w.endpoint.wake()
	return w.ReadWriteCloser.Close()
}

// send sends a message with count new streams.
func (s *endpoint) send(message *link.Message, count int) (streams []net.Conn, err error) {
	s.sending.Lock()
	defer s.sending.Unlock()
	for range count {
		stream, err := s.session.Open()
		if err != nil {
			return nil, err
		}
		streams = append(streams, stream)
	}
	_, err = s.control.Write(append([]byte{byte(count)}, message.Frame()...))
	return streams, err
}

func (s *endpoint) receive(limit uint32) (message *link.Message, streams []net.Conn, err error) {
	var count [1]byte
	if _, err = io.ReadFull(s.control, count[:]); err != nil {
		return nil, nil, err
	}
	if count[0] > link.MaxFDs {
		return nil, nil, errors.New("a message has too many streams")
	}
	message, err = link.ReadMessage(s.control, limit)
	for err == nil && len(streams) < int(count[0]) {
		var stream net.Conn
		stream, err = s.session.Accept()
		streams = append(streams, stream)
	}
	return message, streams, err
}

// pollable takes over a descriptor that no other process shares, and makes it non-blocking, so that Close ends any wait
// on it.
func pollable(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "bridge")
}

// Splice takes over a socket, and joins it to a stream until both have ended.
func Splice(socket int, stream net.Conn) { new(endpoint).splice(pollable(socket), stream, func() {}) }

// splice joins a socket to a stream, and closes both in the end. It calls sent once everything from the socket has been
// written to the stream.
func (s *endpoint) splice(socket *os.File, stream net.Conn, sent func()) {
	s.spliced.Store(stream, nil)
	if s.isOver.Load() {
		_ = stream.SetReadDeadline(time.Unix(1, 0))
	}
	defer s.spliced.Delete(stream)
	var both sync.WaitGroup
	both.Go(func() {
		copyAll(stream, socket)
		_ = stream.Close()
		sent()
	})
	copyAll(socket, stream)
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	}
	copyAll(io.Discard, stream) // or the far end would wait for room
	both.Wait()
	_ = socket.Close()
}

// copyAll hides ReadFrom and WriteTo, which would hold a pipe for each idle connection.
func copyAll(to io.Writer, from io.Reader) {
	_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
}
