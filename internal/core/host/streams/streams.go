// Package streams connects a command's readers and writers to descriptors that are safe to hand to a sandbox.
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
	// Warm says that the sandbox is there before the command, and that what the command starts may outlive it.
	Warm bool

	theirs  []io.Closer // the command's ends, closed once it has them
	ours    []io.Closer // closed when it has ended
	adopted []io.Closer
	feed    func()
	rewind  func()
	drains  []drain
	errors  chan error
}

// Pipe returns one that the set will close.
func (s *Set) Pipe(toCommand bool) (theirs, ours *os.File, err error) {
	if ours, theirs, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if toCommand {
		ours, theirs = theirs, ours
	}
	s.theirs, s.ours = append(s.theirs, theirs), append(s.ours, ours)
	return theirs, ours, nil
}

// Adopt returns w if it is the command's end of a pipe, which the caller must then close.
func (s *Set) Adopt(w io.Writer) io.Closer {
	file, _ := w.(*os.File)
	i := slices.Index(s.theirs, io.Closer(file))
	if i < 0 {
		return nil
	}
	s.theirs, s.adopted = slices.Delete(s.theirs, i, i+1), append(s.adopted, file)
	return file
}

// Open takes nil for the null device.
func (s *Set) Open(stdin io.Reader, stdout, stderr io.Writer) (fds [3]int, err error) {
	for i, stream := range []any{stdin, stdout, stderr} {
		if i == 2 && IsSame(stderr, stdout) {
			fds[2] = fds[1] // one pipe keeps their order, and one goroutine on the writer
			break
		}
		file, err := s.file(stream, i == 0)
		if err != nil {
			return fds, fmt.Errorf("standard stream %d: %w", i, err)
		}
		fds[i] = int(file.Fd())
	}
	return fds, nil
}

// IsSame reports whether two streams are one writer.
func IsSame(one, other io.Writer) bool {
	return one != nil && reflect.ValueOf(one).Comparable() && one == other
}

func (s *Set) file(stream any, input bool) (*os.File, error) {
	if stream == nil {
		null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
		if err == nil {
			s.theirs = append(s.theirs, null)
		}
		return null, err
	}
	if file, ok := stream.(*os.File); ok {
		info, err := file.Stat()
		switch {
		case err != nil:
			return nil, err
		case info.IsDir():
			return nil, errors.New("it is a directory, which would lead out of the sandbox")
		case s.Warm && input && info.Mode().IsRegular():
			// Walls that stand already cannot keep it from being opened anew, for writing.
			return s.relay(file)
		case info.Mode()&os.ModeSocket == 0 || isUnixStream(int(file.Fd())):
			return file, nil
		}
	}
	theirs, ours, err := s.Pipe(input)
	if reader, ok := stream.(io.Reader); ok && input {
		s.feed = func() {
			_, _ = io.Copy(ours, reader) // the command need not read it all
			_ = ours.Close()
		}
	} else if writer, ok := stream.(io.Writer); ok {
		s.drains = append(s.drains, drain{ours, writer})
		s.ours = slices.DeleteFunc(s.ours, func(end io.Closer) bool { return end == io.Closer(ours) })
	}
	return theirs, err
}

// relay feeds a file through a pipe. It then gives back what was not read, for a loop that reads the same file.
func (s *Set) relay(file *os.File) (*os.File, error) {
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	fed := make(chan int64, 1)
	s.ours = append(s.ours, theirs, ours)
	s.feed = func() {
		n, _ := io.Copy(ours, io.NewSectionReader(file, start, math.MaxInt64-start))
		_ = ours.Close()
		fed <- n
	}
	s.rewind = func() {
		_ = ours.Close()
		n := <-fed
		request := map[string]uint{"linux": 0x541B, "darwin": 0x4004667F}[runtime.GOOS] // FIONREAD
		unread, _ := unix.IoctlGetInt(int(theirs.Fd()), request)
		_, _ = file.Seek(start+max(0, n-int64(int32(unread))), io.SeekStart)
	}
	return theirs, nil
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
	closeAll(s.theirs)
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
	closeAll(s.ours)
	return err
}

// Abandon is for a command that did not start.
func (s *Set) Abandon() {
	for _, drain := range s.drains {
		_ = drain.from.Close()
	}
	closeAll(s.adopted)
	closeAll(s.theirs)
	closeAll(s.ours)
}

func closeAll(closers []io.Closer) {
	for _, closer := range closers {
		_ = closer.Close()
	}
}
