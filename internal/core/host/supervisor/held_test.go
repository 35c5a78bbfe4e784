package supervisor

import (
	"fmt"
	"strings"
	"testing"
)

func TestHeldWritesMakeFewLines(t *testing.T) {
	const count = 2 * MaxBlocks
	log := BlockLog{Notify: func(Block) {}}
	for i := range count {
		write := &HeldWrite{folder: Block{What: fmt.Sprintf("/%d/.claude", i%20), Hint: HeldHint}}
		log.Force(Block{What: fmt.Sprintf("%s/%d", write.folder.What, i), Hint: HeldHint, held: write})
	}
	writes := log.TellHeld()
	blocks := log.Close()
	if len(writes) != count || len(blocks) != mostHeldLines+1 {
		t.Fatalf("got %d writes and %d blocks", len(writes), len(blocks))
	}
	if !strings.HasPrefix(blocks[0].Hint, "100 ") || !strings.HasPrefix(blocks[mostHeldLines].Hint, "1500 ") {
		t.Errorf("the counts are wrong: %v", blocks)
	}
}
