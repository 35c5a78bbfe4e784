package supervisor

import (
	"slices"
	"strconv"
	"sync"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Block is one thing that the sandbox refused.
type Block struct {
	Category, What, Hint string
	Grant                policy.Grant

	// held is set if the block is one held write, which a BlockLog tells of only at the command's end.
	held *HeldWrite
}

// BlockOf returns the block for what the gateway has refused.
func BlockOf(refusal *gateway.BlockedError) Block {
	return Block{Category: refusal.Category, What: refusal.What, Hint: refusal.Hint, Grant: refusal.Grant}
}

// Shown escapes a block's text, and adds any advice that the config gives.
func (b Block) Shown(extraHint string) Block {
	b.What = printable.Line(b.What)
	b.Hint = printable.Line(b.Hint)
	if extraHint != "" {
		b.Hint += ", " + extraHint
	}
	return b
}

// Stored returns the block as a record keeps it.
func (b Block) Stored() journal.Block {
	return journal.Block{Category: b.Category, What: b.What, Hint: b.Hint}
}

// MaxBlocks bounds how many blocks a command can make the supervisor keep and print.
const MaxBlocks = 1000

// BlockLog keeps each distinct block once, escaped. It is safe for concurrent use.
type BlockLog struct {
	// Notify is called for each block that is kept, one call at a time.
	Notify func(Block)
	// ExtraHint is the config's own advice, which is added to each block.
	ExtraHint string
	// observe, if it is set, gets every block unescaped, including repeats and blocks past the limit.
	observe func(Block)

	mu       sync.Mutex
	blocks   []Block
	held     map[string]Block // by path
	isClosed bool
}

// Add keeps a block, unless one of the same category and subject is there, or the log is full.
func (l *BlockLog) Add(block Block) {
	l.add(block, MaxBlocks, func(a, b Block) bool { return a.Category == b.Category && a.What == b.What })
}

// Force keeps a block that must not be hidden by a flood of others, or by an earlier one with another hint.
func (l *BlockLog) Force(block Block) {
	l.add(block, 2*MaxBlocks, isSameBlock)
}

func isSameBlock(a, b Block) bool { return a.Stored() == b.Stored() }

// Refuse keeps a block that prevents a command from starting, and returns the command's failure.
func (l *BlockLog) Refuse(block Block) error {
	l.Force(block)
	return &Failure{Refused, &Refusal{block.Shown(l.ExtraHint)}}
}

func (l *BlockLog) add(block Block, limit int, isSame func(a, b Block) bool) {
	if l.observe != nil {
		l.observe(block)
	}
	if block.held != nil {
		l.noteHeld(block)
	} else {
		l.keep(block, limit, isSame)
	}
}

func (l *BlockLog) keep(block Block, limit int, isSame func(a, b Block) bool) {
	block = block.Shown(l.ExtraHint)
	l.mu.Lock()
	defer l.mu.Unlock()
	isRepeat := func(kept Block) bool { return isSame(kept, block) }
	if l.isClosed || len(l.blocks) > limit || slices.ContainsFunc(l.blocks, isRepeat) {
		return
	}
	if len(l.blocks) == limit {
		what := "more than " + strconv.Itoa(limit) + " distinct blocks"
		block = Block{Category: "limit", What: what, Hint: "the rest are refused but not listed"}
	}
	l.blocks = append(l.blocks, block)
	l.Notify(block)
}

// Close returns the blocks. Notify is not called afterwards.
func (l *BlockLog) Close() []Block {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isClosed = true
	return l.blocks
}
