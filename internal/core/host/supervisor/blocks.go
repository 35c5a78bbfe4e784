package supervisor

import (
	"slices"
	"strconv"
	"sync"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Block is one thing that the sandbox refused.
type Block struct {
	Category, What, Hint string
	Grant                policy.Grant
}

// Shown escapes a block's text, and adds any advice that the config gives.
func (b Block) Shown(extraHint string) Block {
	b.What, b.Hint = printable.Line(b.What), printable.Line(b.Hint)
	if extraHint != "" {
		b.Hint += ", " + extraHint
	}
	return b
}

// maxBlocks bounds what a command can make the supervisor keep and print.
const maxBlocks = 1000

// blockLog keeps each distinct block once.
type blockLog struct {
	notify    func(Block)
	extraHint string
	// each, if it is set, also gets the repeats and those past the limit.
	each func(Block)

	mu     sync.Mutex
	blocks []Block
	closed bool
}

func (l *blockLog) add(block Block) { l.addWithin(maxBlocks, block) }

// force adds a block that a flood of others must not hide.
func (l *blockLog) force(block Block) { l.addWithin(2*maxBlocks, block) }

func (l *blockLog) addWithin(most int, block Block) {
	if l.each != nil {
		l.each(block)
	}
	block = block.Shown(l.extraHint)
	l.mu.Lock()
	defer l.mu.Unlock()
	isSame := func(other Block) bool {
		return other.Category == block.Category && other.What == block.What && (most == maxBlocks || other.Hint == block.Hint)
	}
	if l.closed || len(l.blocks) > most || slices.ContainsFunc(l.blocks, isSame) {
		return
	}
	if len(l.blocks) == most {
		block = Block{Category: "limit", What: "more than " + strconv.Itoa(most) + " distinct blocks", Hint: "the rest are refused but not listed"}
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
