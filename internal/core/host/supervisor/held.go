package supervisor

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// HeldHint is in the hint of each block that tells of held writes.
const HeldHint = "; held until you run `cordon review`"

// mostHeldLines is how many block lines a command's held writes get, besides one that counts the rest.
const mostHeldLines = 5

// HeldWrite is a write that waits for review, with the grant that would have let it land.
type HeldWrite struct {
	journal.HeldWrite
	Grant policy.Grant

	// folder is the block for the folder that stands for this write and its like, without a count.
	folder Block
}

// heldBlock returns the block for a write that is held at a real path.
func (s *Sandbox) heldBlock(name, reason string) Block {
	relative := strings.TrimPrefix(name, s.Config().Workspace+"/")
	write := &HeldWrite{HeldWrite: journal.HeldWrite{Path: relative, Reason: printable.Line(reason)}}
	block := s.waitingBlock(name, reason)
	if stored := held.Open(s.recordsDir).Peek(name); stored != nil && stored.IsRefused {
		write.Refused = true
		block = Block{Category: "write", What: name, Hint: reason + HeldHint + " and name the path"}
	} else {
		folder := strings.TrimSuffix(name, relative) + toolFolder(relative)
		write.folder = s.waitingBlock(folder, reason)
	}
	write.Grant = block.Grant
	block.held = write
	return block
}

func (s *Sandbox) waitingBlock(name, reason string) Block {
	word := printable.ShellWord(paths.Spell(name, s.Config().Workspace))
	return s.protectedBlock(name, reason+HeldHint+", or allow it with --unprotect "+word)
}

// toolFolder returns the protected folder that a file lies in, such as app/.claude. Any other file stands for itself.
func toolFolder(name string) string {
	folder := name
	for dir := path.Dir(name); len(dir) > 1; dir = path.Dir(dir) {
		if paths.Match(dir, true) != nil || strings.HasSuffix("/"+dir, "/.git/hooks") {
			folder = dir
		}
	}
	return folder
}

// noteHeld keeps a held write's block for TellHeld.
func (l *BlockLog) noteHeld(block Block) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[string]Block{}
	}
	if len(l.held) < held.MaxWrites {
		l.held[block.What] = block
	}
}

// TellHeld follows a command's end. It returns all the held writes, and logs a few blocks that sum them up.
func (l *BlockLog) TellHeld() (writes []HeldWrite) {
	l.mu.Lock()
	var blocks []Block
	for _, name := range slices.Sorted(maps.Keys(l.held)) {
		blocks = append(blocks, l.held[name])
		writes = append(writes, *l.held[name].held)
	}
	l.held = nil
	l.mu.Unlock()
	for _, block := range sumUpHeld(blocks) {
		block.held = nil
		l.keep(block, 2*MaxBlocks, isSameBlock)
	}
	return writes
}

// sumUpHeld returns a block for each write if there are few, and else one for each folder.
func sumUpHeld(blocks []Block) (lines []Block) {
	if len(blocks) <= mostHeldLines {
		return blocks
	}
	counts := map[string]int{}
	for _, block := range blocks {
		counts[block.held.folder.What]++
	}
	isTold := map[string]bool{}
	untold := 0
	for _, block := range blocks {
		folder := block.held.folder
		switch count := counts[folder.What]; {
		case isTold[folder.What]:
		case len(lines) == mostHeldLines:
			untold++
		case folder.What == "" || count == 1:
			lines = append(lines, block)
		default:
			isTold[folder.What] = true
			_, advice, _ := strings.Cut(folder.Hint, HeldHint)
			folder.Hint = fmt.Sprintf("%d protected files in it", count) + HeldHint + advice
			lines = append(lines, folder)
		}
	}
	if untold > 0 {
		hint := fmt.Sprintf("%d besides those above", untold) + HeldHint + ", which lists them all"
		lines = append(lines, Block{Category: "write", What: "more protected files", Hint: hint})
	}
	return lines
}
