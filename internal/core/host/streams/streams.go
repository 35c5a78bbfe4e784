// Package streams connects a command's readers and writers to descriptors that are safe to hand to a sandbox.
// Start at Set.Open.
package streams

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Set is one command's three streams. Open is followed by Abandon, or by Started and Finish.
type Set struct {
	// Warm says that the sandbox is already running, and that processes which the command starts may outlive it.
	Warm bool

	commandEnds []io.Closer // closed once the command has them
	hostEnds    []io.Closer // closed when the command has ended
	adopted     []io.Closer // the command's ends that Adopt gave away
	feed        func()      // copies stdin to the command
	rewind      func()      // gives the unread input back to a file
	drains      []drain
	errors      chan error // gets one result from each drain
}

// InputPipe returns a pipe for the command's input. The set closes both ends.
func (s *Set) InputPipe() (reader, writer *os.File, err error) {
	if reader, writer, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	s.commandEnds = append(s.commandEnds, reader)
	s.hostEnds = append(s.hostEnds, writer)
	return reader, writer, nil
}

// OutputPipe returns a pipe for the command's output. The set closes both ends.
func (s *Set) OutputPipe() (reader, writer *os.File, err error) {
	if reader, writer, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	s.commandEnds = append(s.commandEnds, writer)
	s.hostEnds = append(s.hostEnds, reader)
	return reader, writer, nil
}

// Adopt returns w if it is the command's end of one of the set's pipes, or else nil. The caller must then close it.
func (s *Set) Adopt(w io.Writer) io.Closer {
	file, _ := w.(*os.File)
	i := slices.Index(s.commandEnds, io.Closer(file))
	if i < 0 {
		return nil
	}
	s.commandEnds = slices.Delete(s.commandEnds, i, i+1)
	s.adopted = append(s.adopted, file)
	return file
}

// Open returns a descriptor for each stream. A nil stream gets the null device.
func (s *Set) Open(stdin io.Reader, stdout, stderr io.Writer) (fds [3]int, err error) {
	input, err := s.input(stdin)
	if err != nil {
		return fds, fmt.Errorf("standard stream 0: %w", err)
	}
	fds[0] = int(input.Fd())
	for i, stream := range []io.Writer{stdout, stderr} {
		number := 1 + i
		if number == 2 && IsSame(stderr, stdout) {
			fds[2] = fds[1] // one pipe keeps their order, and keeps two goroutines from sharing the writer
			break
		}
		output, err := s.output(stream)
		if err != nil {
			return fds, fmt.Errorf("standard stream %d: %w", number, err)
		}
		fds[number] = int(output.Fd())
	}
	return fds, nil
}

// IsSame reports whether two streams are one writer.
func IsSame(one, other io.Writer) bool {
	return one != nil && reflect.ValueOf(one).Comparable() && one == other
}

func (s *Set) input(reader io.Reader) (*os.File, error) {
	if reader == nil {
		return s.nullDevice()
	}
	if file, ok := reader.(*os.File); ok {
		mode, err := streamMode(file)
		switch {
		case err != nil:
			return nil, err
		case s.Warm && mode.IsRegular():
			// A running sandbox's walls cannot be changed to keep the command from reopening the file for writing.
			return s.relay(file)
		case canHandOver(file, mode):
			return file, nil
		}
	}
	commandEnd, hostEnd, err := s.InputPipe()
	if err != nil {
		return nil, err
	}
	s.feed = func() {
		_, _ = io.Copy(hostEnd, reader) // the command need not read it all
		_ = hostEnd.Close()
	}
	return commandEnd, nil
}

func (s *Set) output(writer io.Writer) (*os.File, error) {
	if writer == nil {
		return s.nullDevice()
	}
	if file, ok := writer.(*os.File); ok {
		mode, err := streamMode(file)
		if err != nil {
			return nil, err
		}
		if canHandOver(file, mode) {
			return file, nil
		}
	}
	hostEnd, commandEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.commandEnds = append(s.commandEnds, commandEnd)
	s.drains = append(s.drains, drain{hostEnd, writer}) // which closes hostEnd
	return commandEnd, nil
}

func (s *Set) nullDevice() (*os.File, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err == nil {
		s.commandEnds = append(s.commandEnds, null)
	}
	return null, err
}

// streamMode returns the type of a file, and refuses a directory.
func streamMode(file *os.File) (os.FileMode, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	if info.IsDir() {
		return 0, errors.New("it is a directory, which would lead out of the sandbox")
	}
	return info.Mode(), nil
}

// canHandOver reports whether the command may hold the file itself. Any other file is copied through a pipe.
func canHandOver(file *os.File, mode os.FileMode) bool {
	return mode&os.ModeSocket == 0 || isUnixStream(int(file.Fd()))
}

// relay feeds a file through a pipe. Afterwards it moves the file's offset to just after what the command read,
// for a shell loop that goes on reading the same file.
func (s *Set) relay(file *os.File) (*os.File, error) {
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	commandEnd, hostEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	fed := make(chan int64, 1)
	s.hostEnds = append(s.hostEnds, commandEnd, hostEnd)
	s.feed = func() {
		n, _ := io.Copy(hostEnd, io.NewSectionReader(file, start, math.MaxInt64-start))
		_ = hostEnd.Close()
		fed <- n
	}
	s.rewind = func() {
		_ = hostEnd.Close()
		n := <-fed
		request := map[string]uint{"linux": 0x541B, "darwin": 0x4004667F}[runtime.GOOS] // FIONREAD
		unread, _ := unix.IoctlGetInt(int(commandEnd.Fd()), request)
		_, _ = file.Seek(start+max(0, n-int64(int32(unread))), io.SeekStart)
	}
	return commandEnd, nil
}

// isUnixStream reports whether a socket is tied to its peer for good. Any other
// kind could be connected anew, on the host's network, so it gets a pipe.
func isUnixStream(fd int) bool {
	peer, _ := syscall.Getpeername(fd)
	kind, _ := syscall.GetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_TYPE)
	_, isUnix := peer.(*syscall.SockaddrUnix)
	return isUnix && kind != syscall.SOCK_DGRAM
}

// Started closes the ends that the command has taken, and calls Flow.
func (s *Set) Started() {
	closeAll(s.commandEnds)
	s.Flow()
}

// Flow sets the data flowing. A Warm set may do so before its command starts.
func (s *Set) Flow() {
	if s.feed != nil {
		go s.feed()
	}
	s.errors = make(chan error, len(s.drains))
	for _, drain := range s.drains {
		go func() { s.errors <- drain.run() }()
	}
}

// Finish waits for the output, but not for a Stdin that may never return from Read.
func (s *Set) Finish() (err error) {
	if s.Warm {
		for _, drain := range s.drains {
			_ = drain.from.SetReadDeadline(time.Now())
		}
	}
	for range s.drains {
		err = errors.Join(err, <-s.errors)
	}
	if s.rewind != nil {
		s.rewind()
	}
	closeAll(s.hostEnds)
	return err
}

// Abandon closes everything, for a command that did not start.
func (s *Set) Abandon() {
	for _, drain := range s.drains {
		_ = drain.from.Close()
	}
	closeAll(s.adopted)
	closeAll(s.commandEnds)
	closeAll(s.hostEnds)
}

func closeAll(closers []io.Closer) {
	for _, closer := range closers {
		_ = closer.Close()
	}
}
