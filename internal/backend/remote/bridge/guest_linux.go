package bridge

import (
	"io"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// guest is the end of the bridge inside the sandbox.
type guest struct {
	endpoint
	ports ports
	// commands holds each command's *streams, by its ID.
	commands sync.Map
	// raisesSignals has the bridge turn keys such as Ctrl-C into signals, which the ptys of older gVisors do not.
	raisesSignals bool
}

// Guest joins an init's link to a stream that leads to Host. When the host has gone, it closes the link and returns.
func Guest(stream io.ReadWriteCloser, init *link.Conn, raisesSignals bool) {
	defer init.Close()
	g := &guest{endpoint: endpoint{local: init}, raisesSignals: raisesSignals}
	g.multiplex(stream, false)
	g.ports.endpoint = &g.endpoint
	g.ports.room = make(chan struct{}, maxSockets)
	var err error
	if g.control, err = g.session.Accept(); err != nil {
		return
	}
	go g.forwardToHost()
	for {
		message, opened, err := g.receive(link.MaxToInit)
		if err != nil {
			return
		}
		var fds []int
		switch message.Kind {
		case link.Build:
			g.ports.setStandIns(message.Walls.StandInPorts)
		case link.Exec, link.Spawn:
			s := new(streams)
			fds = s.pipesFor(message, opened)
			g.commands.Store(message.ID, s)
		case link.Resize:
			size := &unix.Winsize{Row: uint16(message.Number), Col: uint16(message.Signal)}
			g.streamsOf(message.ID).withTerminal(func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
			continue
		default:
		}
		_ = init.Send(message, fds...) // forwardToHost notices an init that has gone
		link.CloseAll(slices.Compact(fds))
	}
}

func (g *guest) streamsOf(id int64) *streams {
	if s, found := g.commands.Load(id); found {
		return s.(*streams)
	}
	return new(streams)
}

func (g *guest) forwardToHost() {
	defer g.control.Close()
	for {
		message, fds, err := g.local.Receive()
		if err != nil {
			return
		}
		s := g.streamsOf(message.ID)
		switch kind := message.Kind; {
		case kind == link.Listening && len(fds) == 1:
			g.ports.serve(message, fds[0])
			continue
		case kind == link.Accepted && len(fds) == 1:
			g.ports.serveClient(message, fds[0])
			continue
		case kind == link.Terminal && len(fds) == 1:
			// Store the pty before the message goes out, as the host answers at once with a Resize.
			s.takeTerminal(fds[0])
		case message.ID != 0 && (kind == link.Exited || kind == link.Failed):
			g.commands.Delete(message.ID)
			s.finish()
		case kind == link.Exited:
			g.ports.finish()
			s.finishTerminal()
		}
		opened, err := g.send(message, len(fds))
		switch {
		case err != nil:
			return
		case len(fds) == 0:
		case message.Kind == link.Terminal:
			go keyboard{g, s, message.ID}.relay(opened[0])
			go copyOutput(opened[0], s.terminal.Load())
		default:
			g.ports.carryDialled(fds[0], opened[0])
		}
	}
}

// keyboard writes to a command's pty.
type keyboard struct {
	*guest
	*streams
	id int64
}

func (k keyboard) relay(keys io.Reader) {
	copyAll(k, keys)
	copyAll(io.Discard, keys)
	_ = k.terminal.Load().Close()
}

func (k keyboard) Write(keys []byte) (int, error) {
	signals := map[byte]unix.Signal{}
	k.withTerminal(func(fd int) {
		if modes, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil && modes.Lflag&unix.ISIG != 0 {
			signals[modes.Cc[unix.VINTR]] = unix.SIGINT
			signals[modes.Cc[unix.VQUIT]] = unix.SIGQUIT
			signals[modes.Cc[unix.VSUSP]] = unix.SIGTSTP
		}
	})
	delete(signals, 0) // a key that is switched off
	_, err := k.terminal.Load().Write(slices.DeleteFunc(slices.Clone(keys), func(key byte) bool {
		raises := k.raisesSignals && signals[key] != 0
		if raises {
			_ = k.local.Send(&link.Message{Kind: link.SignalForeground, Number: int64(signals[key])})
		}
		return raises
	}))
	// The host cannot see the pty's modes, so only this end can tell that a key was Ctrl-Z.
	if k.id != 0 && slices.ContainsFunc(keys, func(key byte) bool { return signals[key] == unix.SIGTSTP }) {
		_ = k.local.Send(&link.Message{Kind: link.Suspend, ID: k.id})
	}
	return len(keys), err
}
