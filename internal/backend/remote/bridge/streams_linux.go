package bridge

import (
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// streams is the guest's side of one command's pipes and terminal.
type streams struct {
	pipes    []*os.File
	terminal atomic.Pointer[os.File]
	// isOver means that the command has ended, though what it started may still have its pipes.
	isOver atomic.Bool
}

// pipesFor returns the command's ends.
func (s *streams) pipesFor(message *link.Message, opened []net.Conn) (fds []int) {
	first := int(^message.Command.Terminals & 1)
	for i, stream := range opened {
		var pipe [2]int
		if unix.Pipe2(pipe[:], unix.O_CLOEXEC) != nil {
			_ = stream.Close() // init fails the command for the lack
			continue
		}
		if i < first {
			input := adopt(pipe[1])
			fds, s.pipes = append(fds, pipe[0]), append(s.pipes, input)
			go func() {
				copyAll(input, stream)
				_, _ = input.Close(), stream.Close()
				copyAll(io.Discard, stream)
			}()
			continue
		}
		if fds = append(fds, pipe[1]); i == first && message.Number == mergedOutput {
			fds = append(fds, pipe[1])
		}
		output := adopt(pipe[0])
		s.pipes = append(s.pipes, output)
		go s.showOutput(output, stream)
	}
	return fds
}

func (s *streams) showOutput(output *os.File, stream net.Conn) {
	go func() {
		if copyAll(io.Discard, stream); !s.isOver.Load() {
			_ = output.Close()
		}
	}()
	defer output.Close()
	show(stream, output)
	// A server that the command has left must not die of its next line.
	_ = output.SetReadDeadline(time.Time{})
	copyAll(io.Discard, output)
}

// show copies until the end, or until a deadline and then what is waiting, and closes the stream.
func show(stream net.Conn, from *os.File) {
	const mostWaiting = 1 << 20 // the largest pipe
	defer stream.Close()
	copyAll(stream, from)
	raw, _ := from.SyscallConn() // fails only for a nil file
	_ = raw.Control(func(fd uintptr) {
		for buffer, left := make([]byte, 32<<10), mostWaiting; left > 0; {
			size, _ := unix.Read(int(fd), buffer)
			if _, err := stream.Write(buffer[:max(size, 0)]); size <= 0 || err != nil {
				return
			}
			left -= size
		}
	})
}

func (s *streams) takeTerminal(master int) {
	if modes, err := unix.IoctlGetTermios(master, unix.TCGETS); err == nil {
		modes.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(master, unix.TCSETS, modes)
	}
	s.terminal.Store(adopt(master))
}

func (s *streams) withTerminal(use func(fd int)) {
	if raw, err := s.terminal.Load().SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// finishTerminal ends its output where nothing more is waiting, as init may hold the other side open.
func (s *streams) finishTerminal() { _ = s.terminal.Load().SetReadDeadline(time.Now()) }

// finish is for a command of a warm sandbox. The host waits for the end of each stream.
func (s *streams) finish() {
	s.isOver.Store(true)
	for _, pipe := range s.pipes {
		_ = pipe.SetDeadline(time.Now())
	}
	s.finishTerminal()
}
