// Package bridge carries the link over one byte stream, for an init that can be handed no descriptor.
// Each descriptor becomes a stream of its own, and a descriptor again at the far end.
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

// Multiplex puts many streams on one. Its two ends must differ in isHost. Close on a stream ends only the writing.
func Multiplex(stream io.ReadWriteCloser, isHost bool) *yamux.Session {
	return multiplex(stream, isHost, yamux.DefaultConfig())
}

func multiplex(stream io.ReadWriteCloser, isHost bool, config *yamux.Config) *yamux.Session {
	// Either end may be stopped for as long as the user likes.
	config.EnableKeepAlive, config.ConnectionWriteTimeout, config.StreamOpenTimeout, config.StreamCloseTimeout = false, math.MaxInt64, 0, 0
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

// span is either end of a bridge. A message's streams are opened just before it is sent, and so come in its order.
type span struct {
	session *yamux.Session
	control net.Conn
	near    *link.Conn
	sending sync.Mutex
	// spliced has the streams that may be many.
	spliced sync.Map
	isOver  atomic.Bool
}

func (s *span) multiplex(stream io.ReadWriteCloser, isHost bool) {
	s.session = Multiplex(waking{stream, s}, isHost)
}

// wake ends the reads of a session that is about to close. In yamux each spins until the
// close has got to its stream, and a thousand of them hold that up for a minute.
func (s *span) wake() {
	s.isOver.Store(true)
	for stream := range s.spliced.Range {
		_ = stream.(net.Conn).SetReadDeadline(time.Unix(1, 0)) // what has come can still be read
	}
}

type waking struct {
	io.ReadWriteCloser
	span *span
}

func (w waking) Read(data []byte) (int, error) {
	size, err := w.ReadWriteCloser.Read(data)
	if err != nil {
		w.span.wake()
	}
	return size, err
}

func (w waking) Close() error {
	w.span.wake()
	return w.ReadWriteCloser.Close()
}

func (s *span) send(message *link.Message, count int) (streams []net.Conn, err error) {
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

func (s *span) receive(limit uint32) (message *link.Message, streams []net.Conn, err error) {
	var count [1]byte
	if _, err = io.ReadFull(s.control, count[:]); err != nil {
		return nil, nil, err
	} else if count[0] > link.MaxFDs {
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

// adopt takes over a descriptor that nobody else has, so that a Close ends any wait on it.
func adopt(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "bridge")
}

// Splice takes over a socket, and joins it to a stream until both have ended.
func Splice(socket int, stream net.Conn) { new(span).splice(adopt(socket), stream, func() {}) }

// splice joins a socket to a stream, and closes both. It calls sent once all that came from the socket is on its way.
func (s *span) splice(socket *os.File, stream net.Conn, sent func()) {
	if s.spliced.Store(stream, nil); s.isOver.Load() {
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
