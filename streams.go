package cordon

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
)

// streams connects a Cmd's readers and writers to descriptors.
type streams struct {
	theirs  []io.Closer // the command's ends, closed once it has them
	ours    []io.Closer // closed when it has ended
	adopted []io.Closer
	feed    func()
	drains  []func() error
	errors  chan error
}

// StdinPipe returns a pipe to the command's standard input. Wait closes it.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if c.Stdin != nil || c.run != nil {
		return nil, errors.New("cordon: Stdin is already set, or the command has started")
	}
	reader, writer, err := c.streams.pipe(true)
	if err != nil {
		return nil, err
	}
	c.Stdin = reader
	return writer, nil
}

// StdoutPipe returns a pipe from the command's standard output. Wait closes
// it, so read it to its end first.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stdout) }

// StderrPipe is StdoutPipe for standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stderr) }

func (c *Cmd) outputPipe(stream *io.Writer) (io.ReadCloser, error) {
	if *stream != nil || c.run != nil {
		return nil, errors.New("cordon: the stream is already set, or the command has started")
	}
	writer, reader, err := c.streams.pipe(false)
	if err != nil {
		return nil, err
	}
	*stream = writer
	return reader, nil
}

func (s *streams) pipe(toCommand bool) (theirs, ours *os.File, err error) {
	if ours, theirs, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if toCommand {
		ours, theirs = theirs, ours
	}
	s.theirs, s.ours = append(s.theirs, theirs), append(s.ours, ours)
	return theirs, ours, nil
}

// adopt returns w if it is the command's end of a pipe, which the caller must then close.
func (s *streams) adopt(w io.Writer) io.Closer {
	file, _ := w.(*os.File)
	i := slices.Index(s.theirs, io.Closer(file))
	if i < 0 {
		return nil
	}
	s.theirs, s.adopted = slices.Delete(s.theirs, i, i+1), append(s.adopted, file)
	return file
}

func (s *streams) open(stdin io.Reader, stdout, stderr io.Writer) (fds [3]int, err error) {
	for i, stream := range []any{stdin, stdout, stderr} {
		if i == 2 && isSame(stderr, stdout) {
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

func (s *streams) file(stream any, input bool) (*os.File, error) {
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
		case info.Mode()&os.ModeSocket == 0 || isUnixStream(int(file.Fd())):
			return file, nil
		}
	}
	theirs, ours, err := s.pipe(input)
	if reader, ok := stream.(io.Reader); ok && input {
		s.feed = func() {
			_, _ = io.Copy(ours, reader) // the command need not read it all
			_ = ours.Close()
		}
	} else if writer, ok := stream.(io.Writer); ok {
		s.drains = append(s.drains, func() error {
			defer ours.Close()
			_, err := io.Copy(writer, ours)
			if last, ok := writer.(*lastWriter); ok {
				err = errors.Join(err, last.Close())
			}
			return err
		})
	}
	return theirs, err
}

// isUnixStream reports whether a socket is tied to its peer for good. Any other
// kind could be connected anew, on the host's network, so it gets a pipe.
func isUnixStream(fd int) bool {
	peer, _ := syscall.Getpeername(fd)
	kind, _ := syscall.GetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_TYPE)
	_, isUnix := peer.(*syscall.SockaddrUnix)
	return isUnix && kind != syscall.SOCK_DGRAM
}

func (s *streams) started() {
	closeAll(s.theirs)
	if s.feed != nil {
		go s.feed()
	}
	s.errors = make(chan error, len(s.drains))
	for _, drain := range s.drains {
		go func() { s.errors <- drain() }()
	}
}

// finish waits for the output, but not for a Stdin that may never return from Read.
func (s *streams) finish() (err error) {
	for range s.drains {
		err = errors.Join(err, <-s.errors)
	}
	closeAll(s.ours)
	return err
}

func (s *streams) abandon() {
	closeAll(s.adopted)
	closeAll(s.theirs)
	closeAll(s.ours)
}

func closeAll(closers []io.Closer) {
	for _, closer := range closers {
		_ = closer.Close()
	}
}
