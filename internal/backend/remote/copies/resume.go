package copies

import (
	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/landing"
)

// Resume applies the rest of the changes that a killed run had begun to copy back.
func Resume(c *config.Config, killed journal.Run, report func(*link.Message)) {
	warn := landing.Report(report).Notice
	isResumed, err := transfer.Resume(killed, c.Policy.Limits().Timeout, report)
	if err != nil {
		warn(err.Error())
	} else if isResumed {
		warn("run " + killed.ID + " ended while its changes were being applied; the rest of them are applied now")
	}
}
