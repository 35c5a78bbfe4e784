package images

import (
	"bytes"
	"io"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/printable"
)

// plainLines escapes a build's progress, which has the output of packages' scripts. It is safe for concurrent use.
type plainLines struct {
	to      io.Writer
	mu      sync.Mutex
	pending []byte
}

func (p *plainLines) Write(data []byte) (int, error) {
	const longestLine = 4096
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = append(p.pending, data...)
	end := bytes.LastIndexByte(p.pending, '\n') + 1
	if len(p.pending) > longestLine {
		end = len(p.pending)
	}
	_, err := io.WriteString(p.to, printable.Lines(string(p.pending[:end])))
	p.pending = p.pending[end:]
	return len(data), err
}

// end writes a last line that has no end.
func (p *plainLines) end() {
	if len(p.pending) > 0 {
		_, _ = p.Write([]byte("\n"))
	}
}
