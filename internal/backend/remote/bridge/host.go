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

// maxSockets bounds the memory that a guest can make the host hold, as each stream has a window of 256 KiB. An honest
// guest keeps to it. The host tolerates twice as many, because it sees streams end later than the guest does.
const maxSockets = 1024

// host is the supervisor's end of the bridge.
type host struct {
	endpoint
	sockets atomic.Int32

	mu sync.Mutex // guards commands, and is held while a command gains a stream
	// commands holds each command by its ID, which is 0 in a sandbox that is not warm.
	commands map[int64]*command
}

// command is the host's side of one command's streams.
type command struct {
	// output counts the copies that must finish before the command counts as ended.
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
	h := &host{endpoint: endpoint{local: link.NewConn(ends[1], link.MaxToInit)}, commands: map[int64]*command{0: {}}}
	h.multiplex(stream, true)
	go func() {
		defer h.local.Close()
		var err error
		if h.control, err = h.session.Open(); err == nil {
			go h.forwardToGuest()
			h.forwardToSupervisor()
		}
	}()
	return link.NewConn(ends[0], link.MaxToSupervisor), nil
}

func (h *host) forwardToGuest() {
	defer h.session.Close()
	defer h.wake()
	for {
		message, fds, err := h.local.Receive()
		if err != nil {
			return
		}
		if message.Kind == link.Exec || message.Kind == link.Spawn {
			h.exec(message, fds)
		} else {
			link.CloseAll(fds)
			_, _ = h.send(message, 0) // forwardToSupervisor notices a broken stream
		}
	}
}

// exec gives standard output and error one stream if they are one file, so that they keep their order.
func (h *host) exec(message *link.Message, fds []int) {
	first := firstOutput(&message.Command)
	arePiped := !message.Command.IsTerminal(1) && !message.Command.IsTerminal(2)
	if arePiped && len(fds) >= first+2 && isSameFile(fds[first], fds[first+1]) {
		_ = unix.Close(fds[first+1])
		fds = append(fds[:first+1], fds[first+2:]...)
		message.Number = mergedOutput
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
			go copyInput(stream, fds[i])
			continue
		}
		c.output.Go(func() {
			copyAll(borrowedFD(fds[i]), stream)
			_ = unix.Close(fds[i])
			_ = stream.Close() // which gives the command its SIGPIPE
			copyAll(io.Discard, stream)
		})
	}
}

// mergedOutput, in the Number of an Exec, says that standard error has no stream of its own.
const mergedOutput = 1

// firstOutput returns the index of the first output among a command's descriptors. Input has none if it is the pty.
func firstOutput(command *link.Command) int {
	if command.IsTerminal(0) {
		return 0
	}
	return 1
}

func isSameFile(a, b int) bool {
	var first, second unix.Stat_t
	if unix.Fstat(a, &first) != nil || unix.Fstat(b, &second) != nil {
		return false
	}
	return first.Dev == second.Dev && first.Ino == second.Ino
}

// copyInput polls before each read, so that it takes nothing from the caller's input once the command has closed its
// own.
func copyInput(stream net.Conn, fd int) {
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
		}
		if ready[1].Revents != 0 {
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

// borrowedFD is a descriptor that the caller shares, so its flags must stay as they are.
type borrowedFD int

func (d borrowedFD) Write(data []byte) (written int, err error) {
	for written < len(data) {
		size, err := unix.Write(int(d), data[written:])
		switch {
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

// forwardToSupervisor returns, and so ends the link, at the first message that an honest guest would not send.
func (h *host) forwardToSupervisor() {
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
			err = h.local.Send(message)
		case kind == link.Accepted, kind == link.Dialled:
			err = h.handOver(message, func(socket int) error {
				h.sockets.Add(1)
				go func() {
					defer h.sockets.Add(-1)
					h.splice(pollable(socket), streams[0], func() {})
				}()
				return nil
			})
		case kind == link.Terminal:
			err = h.handOver(message, func(socket int) error { return h.joinTerminal(message.ID, socket, streams[0]) })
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
	_ = h.local.Send(message)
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
	return h.local.Send(message, ends[1])
}

func (h *host) joinTerminal(id int64, socket int, stream net.Conn) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.commands[id]
	if c == nil || c.hasTerminal {
		return errors.New("a terminal is out of turn")
	}
	// The socket may hold no more than a pty would, as the supervisor reads only that much after the command's end.
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUF, 32<<10)
	screen := pollable(socket)
	c.hasTerminal = true
	c.output.Go(func() {
		copyAll(screen, stream)
		copyAll(io.Discard, stream)
	})
	go func() {
		copyAll(stream, screen)
		_ = screen.Close()
		_ = stream.Close()
	}()
	return nil
}
