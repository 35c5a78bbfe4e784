package streams

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// ClosingWriter is a writer that is closed as soon as the command's output ends.
type ClosingWriter struct {
	io.WriteCloser
	// Pipe is nil, or a pipe from Set.Adopt, whose reader is waiting for it to close.
	Pipe io.Closer
}

// Close closes the writer, and then the pipe.
func (w *ClosingWriter) Close() error {
	if w.Pipe != nil {
		defer w.Pipe.Close()
	}
	return w.WriteCloser.Close()
}

// drain copies a command's output from a pipe to the caller's writer.
type drain struct {
	from *os.File
	to   io.Writer
}

// run returns at the pipe's end, or at its deadline.
func (d drain) run() error {
	_, err := io.Copy(d.to, struct{ io.Reader }{d.from})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = d.from.SetReadDeadline(time.Time{})
		err = d.copyBuffered()
		// A server that the command left behind would die of a closed pipe.
		go func() {
			_, _ = io.Copy(io.Discard, d.from)
			_ = d.from.Close()
		}()
	} else {
		_ = d.from.Close()
	}
	if closing, ok := d.to.(*ClosingWriter); ok {
		err = errors.Join(err, closing.Close())
	}
	return err
}

// copyBuffered copies what the pipe holds now, and does not wait for more.
func (d drain) copyBuffered() error {
	const largestPipe = 1 << 20
	raw, err := d.from.SyscallConn()
	var buffer [4096]byte
	for total := 0; err == nil && total < largestPipe; {
		n := 0
		err = raw.Read(func(fd uintptr) bool {
			n, _ = syscall.Read(int(fd), buffer[:])
			return true
		})
		if err != nil || n <= 0 {
			break
		}
		_, err = d.to.Write(buffer[:n])
		total += n
	}
	return err
}
