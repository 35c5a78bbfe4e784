package journal

import (
	"encoding/json"
	"sync"
	"time"
)

// note is a line between a record's first and last. It shows a run that is going, or was killed, as far as it got.
type note struct {
	Block      *Block      `json:"block,omitempty"`
	Connection *Connection `json:"connection,omitempty"`
}

// maxNoteBytes bounds the notes of each kind, so that a flood of one cannot hide the other.
const maxNoteBytes = 128 << 10

type progress struct {
	mu                          sync.Mutex
	blockTimes                  map[[2]string]time.Time
	blockBytes, connectionBytes int
	isOver                      bool
}

// NoteBlock records a block as it happens. l may be nil.
func (l *Live) NoteBlock(block Block) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.blockTimes == nil {
		l.blockTimes = map[[2]string]time.Time{}
	}
	l.blockTimes[[2]string{block.Category, block.What}] = time.Now().UTC()
	if l.blockBytes < maxNoteBytes {
		l.blockBytes += l.write(note{Block: new(l.stored(block))})
	}
}

// NoteConnection records a connection as it ends. l may be nil.
func (l *Live) NoteConnection(connection Connection) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connectionBytes < maxNoteBytes {
		connection.Host = l.redactor.Text(connection.Host)
		l.connectionBytes += l.write(note{Connection: &connection})
	}
}

func (l *Live) write(n note) (size int) {
	if line, err := json.Marshal(n); err == nil && !l.isOver {
		size, _ = l.record.Write(append(line, '\n')) // the last line has it all again, and its failure is reported
	}
	return size
}

func (l *Live) stored(block Block) Block {
	block.Time = l.blockTimes[[2]string{block.Category, block.What}]
	block.What, block.Hint = l.clean(block.What), l.clean(block.Hint)
	return block
}
