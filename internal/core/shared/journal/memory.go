package journal

import (
	"errors"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// MemoryFile is the Memory's name in a records folder.
const MemoryFile = "memory"

const maxMemory = 16 << 20

// Memory holds the facts that the runs in one workspace share, such as which repositories a sandbox made. A fact is
// a word, a space and any text. Callers hold the lock on the records folder, so that runs take turns.
// It is safe for concurrent use.
type Memory struct {
	files Files // nil if there is no records folder

	mu    sync.Mutex
	known map[string]bool
	// versions has the facts of the WrittenKind by place, as only the latest count.
	versions map[string][]string
	// unreported has the facts of other runs that NewFacts has not returned yet.
	unreported []string
	// size is how much of the file has been read.
	size int64
}

// NewMemory reads nothing yet. With no records folder, the facts last for this run.
func NewMemory(recordsDir string) *Memory { return MemoryIn(FilesIn(recordsDir)) }

// MemoryIn is NewMemory for any Files.
func MemoryIn(files Files) *Memory {
	return &Memory{files: files, known: map[string]bool{}, versions: map[string][]string{}}
}

// refresh reads the facts that have been appended since the last call.
func (m *Memory) refresh() {
	if m.files == nil {
		return
	}
	size := m.files.Stamp(MemoryFile).Size
	if size == m.size {
		return
	}
	if size < m.size {
		m.size = 0 // a clean has rewritten the file
	}
	data, err := m.files.Read(MemoryFile, m.size)
	if err != nil {
		return
	}
	m.size += int64(len(data))
	EachLine(data, func(head, text string) {
		if head+" " == WrittenKind {
			m.takeVersion(text)
		} else if fact := head + " " + text; !m.known[fact] {
			m.known[fact] = true
			m.unreported = append(m.unreported, fact)
		}
	})
}

// Has reports whether any run has added a fact.
func (m *Memory) Has(fact string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.has(fact)
}

func (m *Memory) has(fact string) bool {
	if !m.known[fact] {
		m.refresh()
	}
	return m.known[fact]
}

// NewFacts returns the facts that other runs have added since the last call.
func (m *Memory) NewFacts() (facts []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
	facts = m.unreported
	m.unreported = nil
	return facts
}

// Add stores a fact.
func (m *Memory) Add(fact string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	head, text, _ := strings.Cut(fact, " ")
	if m.files != nil && !m.has(fact) {
		if m.size > maxMemory {
			return errors.New("this workspace's notes are over 16 MiB; run `cordon clean`")
		}
		if err := m.files.Append(MemoryFile, []byte(FormatLine(head, text))); err != nil {
			return err
		}
	}
	if head+" " == WrittenKind {
		m.takeVersion(text)
	} else {
		m.known[fact] = true
	}
	return nil
}

// forget drops a workspace's facts. It keeps the facts about paths that still exist, as protections may depend on them.
//
//nolint:forbidigo // in the state directory
func forget(recordsDir string) error {
	name := recordsDir + "/" + MemoryFile
	data, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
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
