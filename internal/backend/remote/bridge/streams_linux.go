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

// pipesFor joins each opened stream to a new pipe, and returns the command's ends of the pipes.
func (s *streams) pipesFor(message *link.Message, opened []net.Conn) (fds []int) {
	first := firstOutput(&message.Command)
	for i, stream := range opened {
		var pipe [2]int
		if unix.Pipe2(pipe[:], unix.O_CLOEXEC) != nil {
			_ = stream.Close() // init fails the command, as a descriptor is missing
			continue
		}
		if i < first {
			input := pollable(pipe[1])
			fds = append(fds, pipe[0])
			s.pipes = append(s.pipes, input)
			go func() {
				copyAll(input, stream)
				_ = input.Close()
				_ = stream.Close()
				copyAll(io.Discard, stream)
			}()
			continue
		}
		fds = append(fds, pipe[1])
		if i == first && message.Number == mergedOutput {
			fds = append(fds, pipe[1])
		}
		output := pollable(pipe[0])
		s.pipes = append(s.pipes, output)
		go s.forwardOutput(output, stream)
	}
	return fds
}

func (s *streams) forwardOutput(output *os.File, stream net.Conn) {
	go func() {
		// The host closes the stream when its reader has gone. The command then gets its SIGPIPE.
		copyAll(io.Discard, stream)
		if !s.isOver.Load() {
			_ = output.Close()
		}
	}()
	defer output.Close()
	copyOutput(stream, output)
	// Keep reading, or a server that the command has left running would die of SIGPIPE at its next write.
	_ = output.SetReadDeadline(time.Time{})
	copyAll(io.Discard, output)
}

// copyOutput copies until the end of the file, and closes the stream. If a read deadline passes first, it copies only
// what is already waiting.
func copyOutput(stream net.Conn, from *os.File) {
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
	s.terminal.Store(pollable(master))
}

func (s *streams) withTerminal(use func(fd int)) {
	if raw, err := s.terminal.Load().SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// finishTerminal ends the pty's output after what is already waiting. No end of file would come, as init may hold the
// slave open.
func (s *streams) finishTerminal() { _ = s.terminal.Load().SetReadDeadline(time.Now()) }

// finish ends the streams of a warm sandbox's command, as the host waits for the end of each.
func (s *streams) finish() {
	s.isOver.Store(true)
	for _, pipe := range s.pipes {
		_ = pipe.SetDeadline(time.Now())
	}
	s.finishTerminal()
}
