package cordon

import (
	"io"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/cordon/cordon/internal/core/host/streams"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/secret"
)

// scrubbing redacts a command's output, and then scans what is left.
type scrubbing struct {
	*Scrubber
	closers []io.Closer // in the order to close them

	mu    sync.Mutex
	leaks []Leak
}

const mostLeaks = 100

// start returns the streams to give the command. It also has the request scrub a terminal's screen.
func (s *scrubbing) start(c *Cmd, p *Policy, request *supervisor.Request) (stdout, stderr io.Writer, err error) {
	within := map[string]string{}
	for name, value := range request.Env {
		within[name] = secret.Within(name, value)
	}
	if s.Scrubber, err = p.Scrubber(within); err != nil {
		return nil, nil, err
	}
	scanner := s.scanner("terminal")
	s.closers = append(s.closers, scanner)
	request.Screen = func(screen io.Writer) io.WriteCloser { return s.Writer(io.MultiWriter(screen, scanner)) }
	stdout = s.wrap(&c.streams, c.Stdout, "stdout")
	if streams.IsSame(c.Stderr, c.Stdout) || isSameFile(c.Stderr, c.Stdout) {
		return stdout, stdout, nil
	}
	return stdout, s.wrap(&c.streams, c.Stderr, "stderr"), nil
}

// isSameFile is true after 2>&1. Both streams must then share one pipe, to keep the order of the lines.
func isSameFile(one, other io.Writer) bool {
	describe := func(w io.Writer) os.FileInfo {
		file, _ := w.(*os.File)
		info, _ := file.Stat()
		return info
	}
	return os.SameFile(describe(one), describe(other))
}

func (s *scrubbing) scanner(stream string) io.WriteCloser {
	return secret.NewScanner(func(found secret.Leak) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.leaks) < mostLeaks {
			leak := newLeak(found)
			leak.Stream = stream
			s.leaks = append(s.leaks, leak)
		}
	})
}

// wrap returns a stream that scrubs. It leaves a terminal alone: the command gets a private one, and request.Screen
// scrubs that.
func (s *scrubbing) wrap(set *streams.Set, to io.Writer, name string) io.Writer {
	if file, isFile := to.(*os.File); to == nil || (isFile && term.IsTerminal(int(file.Fd()))) {
		return to
	}
	scanner := s.scanner(name)
	s.closers = append(s.closers, scanner)
	return &streams.ClosingWriter{WriteCloser: s.Writer(io.MultiWriter(scanner, to)), Pipe: set.Adopt(to)}
}

// finish returns what was found.
func (s *scrubbing) finish() []Leak {
	for _, closer := range s.closers {
		_ = closer.Close()
	}
	return s.leaks
}
