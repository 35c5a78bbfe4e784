package journal

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	memoryFile = "memory"
	maxMemory  = 16 << 20
)

// Memory holds facts that the runs in one workspace share. A fact is a word, a
// space and any text. Runs take turns at it, under the records folder's lock.
type Memory struct {
	recordsDir string
	known      map[string]bool
	news       []string
	size       int64
}

// NewMemory reads nothing yet. With no records folder, the facts last for this run.
func NewMemory(recordsDir string) *Memory {
	return &Memory{recordsDir: recordsDir, known: map[string]bool{}}
}

func (m *Memory) refresh() {
	name := m.recordsDir + "/" + memoryFile
	if m.recordsDir == "" {
		return
	}
	size := hostfs.Lstat(name).Size
	if size == m.size {
		return
	}
	file, err := open(name, os.O_RDONLY)
	if err != nil {
		return
	}
	defer file.Close()
	if size < m.size {
		m.size = 0
	}
	data, _ := io.ReadAll(io.NewSectionReader(file, m.size, size-m.size))
	m.size = size
	EachLine(data, func(head, text string) {
		if fact := head + " " + text; !m.known[fact] {
			m.known[fact], m.news = true, append(m.news, fact)
		}
	})
}

// Has reports whether any run has added a fact.
func (m *Memory) Has(fact string) bool {
	if !m.known[fact] {
		m.refresh()
	}
	return m.known[fact]
}

// News returns the facts of other runs that it has not returned before.
func (m *Memory) News() (facts []string) {
	m.refresh()
	facts, m.news = m.news, nil
	return facts
}

// Add stores a fact.
func (m *Memory) Add(fact string) error {
	if m.recordsDir != "" && !m.Has(fact) {
		if m.size > maxMemory {
			return errors.New("this workspace's notes are over 16 MiB; run `cordon clean`")
		}
		file, err := OpenLines(m.recordsDir + "/" + memoryFile)
		if err != nil {
			return err
		}
		head, text, _ := strings.Cut(fact, " ")
		// The mode must not depend on the umask of the command that init serves.
		if err := errors.Join(appendLine(file, head, text), file.Chmod(0o600), file.Close()); err != nil {
			return err
		}
	}
	m.known[fact] = true
	return nil
}

// forget drops all facts but those about a path that exists, which protections may rest on.
func forget(recordsDir string) error {
	name := recordsDir + "/" + memoryFile
	data, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var kept []byte
	EachLine(data, func(head, text string) {
		if path.IsAbs(text) && hostfs.Lstat(text).Mode != 0 {
			kept = append(kept, FormatLine(head, text)...)
		}
	})
	if len(kept) == 0 {
		return os.Remove(name)
	}
	return hostfs.WriteState(name, kept)
}
