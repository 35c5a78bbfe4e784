package copies

import (
	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Resume applies the rest of the changes that a killed run had begun to copy back. It returns the refused ones.
func Resume(c *config.Config, killed journal.Run, warn func(string)) (blocks []supervisor.Block) {
	isResumed, err := transfer.Resume(killed, c.Policy.Limits().Timeout, func(message *link.Message) {
		switch message.Kind {
		case link.Refused:
			blocks = append(blocks, supervisor.Block{Category: "write", What: message.Text, Hint: message.Hint})
		case link.Notice:
			warn(message.Text)
		default:
		}
	})
	if err != nil {
		warn(err.Error())
	} else if isResumed {
		warn("run " + killed.ID + " ended while its changes were being applied; the rest of them are applied now")
	}
	return blocks
}
