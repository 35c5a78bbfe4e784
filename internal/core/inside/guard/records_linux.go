package guard

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/link/records"
)

// recordsFolder is the workspace's folder of records, whether the guard has a descriptor on it or asks the supervisor.
type recordsFolder interface {
	journal.Files
	// Lock is hostfs.AwaitLock for the folder.
	Lock(keepWaiting func(waited time.Duration) bool) error
	Unlock()
}

// openRecords returns nil if the run has no records folder.
func openRecords(o *Options, supervisor *records.Client) recordsFolder {
	switch {
	case o.RecordsDir >= 0:
		return openFolder{journal.Local(DescriptorPath(o.RecordsDir)), o.RecordsDir}
	case o.AsksForRecords:
		return supervisor
	}
	return nil
}

// openFolder is a records folder that init has a descriptor on.
type openFolder struct {
	journal.Local
	fd int
}

func (f openFolder) Lock(keepWaiting func(waited time.Duration) bool) error {
	return hostfs.AwaitLock(f.fd, unix.LOCK_EX, keepWaiting)
}

func (f openFolder) Unlock() { _ = unix.Flock(f.fd, unix.LOCK_UN) }

// Deliver takes an Answer message. It does not wait for the call that is being served, which is what has asked.
func (g *Guard) Deliver(answer *link.Message) { g.supervisor.Deliver(answer) }

// HangUp ends the wait for an Answer, as the link has closed.
func (g *Guard) HangUp() { g.supervisor.HangUp() }
