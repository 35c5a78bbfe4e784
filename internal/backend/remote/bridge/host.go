package bridge

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// maxSockets bounds what a guest can make the host hold: each stream has a window of 256 KiB.
// An honest guest keeps to it, and the host allows for those that it has yet to see the end of.
const maxSockets = 1024

type host struct {
	span
	sockets atomic.Int32

	mu sync.Mutex // guards commands, and is held while one is added to
	// commands are by their IDs. The one of a sandbox that is not warm is 0.
	commands map[int64]*command
}

// command is the host's side of one command's streams.
type command struct {
	// output is what must be shown before the command counts as ended.
	output      sync.WaitGroup
	input       net.Conn
	hasTerminal bool
}

// Host takes over a stream that leads to Guest, and returns the supervisor's end of the link.
// Nothing that comes over the stream is trusted.
func Host(stream io.ReadWriteCloser) (*link.Conn, error) {
	ends, err := link.SocketPair()
	if err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	h := &host{span: span{near: link.NewConn(ends[1], link.MaxToInit)}, commands: map[int64]*command{0: {}}}
	h.multiplex(stream, true)
	go func() {
		defer h.near.Close()
		var err error
		if h.control, err = h.session.Open(); err == nil {
			go h.toGuest()
			h.toSupervisor()
		}
	}()
	return link.NewConn(ends[0], link.MaxToSupervisor), nil
}

func (h *host) toGuest() {
	defer h.session.Close()
	defer h.wake()
	for {
		message, fds, err := h.near.Receive()
		if err != nil {
			return
		}
		if message.Kind == link.Exec || message.Kind == link.Spawn {
			h.exec(message, fds)
		} else {
			link.CloseAll(fds)
			_, _ = h.send(message, 0) // toSupervisor notices a broken stream
		}
	}
}

// exec gives standard output and error one stream if they are one file, so that they keep their order.
func (h *host) exec(message *link.Message, fds []int) {
	const output, errorOutput = 2, 4
	terminals, first := message.Command.Terminals, int(^message.Command.Terminals&1)
	if terminals&(output|errorOutput) == 0 && len(fds) >= first+2 && isSameFile(fds[first], fds[first+1]) {
		_ = unix.Close(fds[first+1])
		fds, message.Number = append(fds[:first+1], fds[first+2:]...), mergedOutput
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if message.ID != 0 {
		h.commands[message.ID] = new(command)
	}
	c := h.commands[message.ID]
	if c == nil { // the guest has said that it ended before it began
		link.CloseAll(fds)
		return
	}
	streams, err := h.send(message, len(fds))
	if err != nil {
		link.CloseAll(fds)
		return
	}
	for i, stream := range streams {
		if i < first {
			c.input = stream
			go feed(stream, fds[i])
			continue
		}
		c.output.Go(func() {
			copyAll(descriptor(fds[i]), stream)
			_, _ = unix.Close(fds[i]), stream.Close() // which gives the command its SIGPIPE
			copyAll(io.Discard, stream)
		})
	}
}

// mergedOutput, in the Number of an Exec, says that standard error has no stream of its own.
const mergedOutput = 1

func isSameFile(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil && first.Dev == second.Dev && first.Ino == second.Ino
}

// feed reads only what is there, so that it takes nothing from the caller's input once the command has closed that.
func feed(stream net.Conn, fd int) {
	defer stream.Close()
	defer unix.Close(fd)
	wake, err := link.SocketPair()
	if err != nil {
		return
	}
	defer unix.Close(wake[0])
	go func() {
		copyAll(io.Discard, stream)
		_ = unix.Close(wake[1])
	}()
	for buffer := make([]byte, 32<<10); ; {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(wake[0]), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if ready[1].Revents != 0 {
			return
		}
		size, err := unix.Read(fd, buffer)
		if size > 0 {
			_, err = stream.Write(buffer[:size])
		}
		if size == 0 || (err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN)) {
			return
		}
	}
}

// descriptor is one of the caller's, whose flags must stay as they are.
type descriptor int

func (d descriptor) Write(data []byte) (written int, err error) {
	for written < len(data) {
		switch size, err := unix.Write(int(d), data[written:]); {
		case err == nil:
			written += size
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(d), Events: unix.POLLOUT}}, -1)
		case !errors.Is(err, unix.EINTR):
			return written, err
		}
	}
	return written, nil
}

func (h *host) toSupervisor() {
	for {
		message, streams, err := h.receive(link.MaxToSupervisor)
		if err != nil || len(streams) > 1 || h.sockets.Load() > 2*maxSockets {
			return
		}
		switch kind := message.Kind; {
		case len(streams) == 0 && kind == link.Exited && message.ID == 0:
			h.end(h.take(0), message)
			return
		case len(streams) == 0 && message.ID != 0 && (kind == link.Exited || kind == link.Failed):
			if c := h.take(message.ID); c != nil {
				go h.end(c, message)
			}
		case len(streams) == 0:
			err = h.near.Send(message)
		case kind == link.Accepted, kind == link.Dialled:
			err = h.handOver(message, func(socket int) error {
				h.sockets.Add(1)
				go func() {
					defer h.sockets.Add(-1)
					h.splice(adopt(socket), streams[0], func() {})
				}()
				return nil
			})
		case kind == link.Terminal:
			err = h.handOver(message, func(socket int) error { return h.showTerminal(message.ID, socket, streams[0]) })
		default:
			return
		}
		if err != nil {
			return
		}
	}
}

func (h *host) take(id int64) *command {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer delete(h.commands, id)
	return h.commands[id]
}

// end passes a command's last message on, after its output.
func (h *host) end(c *command, message *link.Message) {
	if c.input != nil {
		_ = c.input.SetDeadline(time.Unix(1, 0))
	}
	c.output.Wait()
	_ = h.near.Send(message)
}

// handOver gives the supervisor a socket that stands for a stream. serve takes over the other end, unless it fails.
func (h *host) handOver(message *link.Message, serve func(socket int) error) error {
	ends, err := link.SocketPair()
	if err != nil {
		return err
	}
	defer unix.Close(ends[1])
	if err := serve(ends[0]); err != nil {
		return errors.Join(err, unix.Close(ends[0]))
	}
	return h.near.Send(message, ends[1])
}

func (h *host) showTerminal(id int64, socket int, stream net.Conn) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.commands[id]
	if c == nil || c.hasTerminal {
		return errors.New("a terminal is out of turn")
	}
	// No more may wait there than in a pty, as that is all that is shown once the command has ended.
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUF, 32<<10)
	screen := adopt(socket)
	c.hasTerminal = true
	c.output.Go(func() {
		copyAll(screen, stream)
		copyAll(io.Discard, stream)
	})
	go func() {
		copyAll(stream, screen)
		_, _ = screen.Close(), stream.Close()
	}()
	return nil
}
