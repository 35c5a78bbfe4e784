package undo

import (
	"crypto/rand"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// A run may fill the disk that it shares with the records. An undo deletes nothing, yet needs
// a little room for its own log, and for git's refs. So each workspace keeps some in a file.

const reserveSize = 512 << 10

// diskSpace returns zeros if it cannot tell.
func diskSpace(dir string) (size, free int64) {
	var disk unix.Statfs_t
	_ = unix.Statfs(dir, &disk)
	blockSize := int64(disk.Bsize) //nolint:unconvert // its type differs between systems
	return int64(disk.Blocks) * blockSize, int64(disk.Bavail) * blockSize
}

func keepReserve(recordsDir string) {
	const mostOfDisk = 16
	file, err := hostfs.Own(journal.ReserveFile(recordsDir)).Create(0o600)
	if err != nil {
		return
	}
	defer file.Close()
	size, free := diskSpace(recordsDir)
	noise := make([]byte, min(reserveSize, size/mostOfDisk)) // which no file system can compress
	_, _ = rand.Read(noise)
	// It must not be what fills the disk.
	if free < 2*int64(len(noise)) {
		_ = os.Remove(journal.ReserveFile(recordsDir))
	} else {
		_, _ = file.Write(noise)
	}
}

// spendReserve gives up half of it, or all, if the disk is about full.
func (u *undo) spendReserve(all bool) {
	if len(u.Runs) == 0 {
		return
	}
	name := journal.ReserveFile(u.Runs[0].RecordsDir)
	if _, free := diskSpace(u.Runs[0].RecordsDir); free >= reserveSize {
		return
	} else if all {
		_ = os.Remove(name)
	} else {
		_ = os.Truncate(name, hostfs.Lstat(name).Size/2)
	}
}
