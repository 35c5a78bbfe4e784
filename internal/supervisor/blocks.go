package supervisor

import (
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/printable"
)

// Block is one thing that the sandbox refused. Its text is safe to print.
type Block struct{ Category, What, Hint string }

// maxBlocks bounds what a command can make the supervisor keep and print.
const maxBlocks = 1000

// blockLog keeps each distinct block once.
type blockLog struct {
	notify    func(Block)
	extraHint string

	mu     sync.Mutex
	blocks []Block
	closed bool
}

func (l *blockLog) add(block Block) {
	block.What, block.Hint = printable.Line(block.What), printable.Line(block.Hint)
	if l.extraHint != "" {
		block.Hint += ", " + l.extraHint
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || len(l.blocks) > maxBlocks || slices.Contains(l.blocks, block) {
		return
	}
	if len(l.blocks) == maxBlocks {
		block = Block{"limit", "more than 1000 distinct blocks", "the rest are refused but not listed"}
	}
	l.blocks = append(l.blocks, block)
	l.notify(block)
}

// close returns the blocks. notify is not called afterwards.
func (l *blockLog) close() []Block {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.blocks
}
