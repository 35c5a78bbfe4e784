package supervisor_test

import (
	"strconv"
	"testing"

	"github.com/cordon/cordon/internal/core/host/supervisor"
)

func TestAFloodOfBlocksHidesNoForcedOne(t *testing.T) {
	notified := 0
	log := supervisor.BlockLog{Notify: func(supervisor.Block) { notified++ }}
	for i := range 2 * supervisor.MaxBlocks {
		block := supervisor.Block{Category: "write", What: strconv.Itoa(i)}
		log.Add(block)
		log.Add(block)
	}
	log.Force(supervisor.Block{Category: "write", What: "0", Hint: "moved\x1b"})
	blocks := log.Close()
	log.Force(supervisor.Block{Category: "write", What: "too late"})
	if len(blocks) != supervisor.MaxBlocks+2 || notified != len(blocks) {
		t.Fatal(len(blocks), notified)
	}
	if blocks[supervisor.MaxBlocks].Category != "limit" || blocks[supervisor.MaxBlocks+1].Hint != `moved\x1b` {
		t.Error(blocks[supervisor.MaxBlocks:])
	}
}
