package undo

import (
	"crypto/rand"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// A run may fill the disk that also holds the records. An undo deletes nothing, yet needs a little space for its own
// log and for git's refs. So each workspace reserves some space in a file.

const reserveSize = 512 << 10

// diskSpace returns the size of a folder's file system and its free space, or zeros if it cannot tell.
func diskSpace(dir string) (size, free int64) {
	var disk unix.Statfs_t
	_ = unix.Statfs(dir, &disk)
	blockSize := int64(disk.Bsize) //nolint:unconvert // its type differs between systems
	return int64(disk.Blocks) * blockSize, int64(disk.Bavail) * blockSize
}

// keepReserve creates the reserve, unless it exists.
func keepReserve(recordsDir string) {
	const diskShare = 16 // the reserve takes at most a sixteenth of a small disk
	file, err := hostfs.Own(journal.ReserveFile(recordsDir)).Create(0o600)
	if err != nil {
		return
	}
	defer file.Close()
	size, free := diskSpace(recordsDir)
	noise := make([]byte, min(reserveSize, size/diskShare))
	_, _ = rand.Read(noise) // so that no file system can compress it
	// The reserve must not be what fills the disk.
	if free < 2*int64(len(noise)) {
		_ = os.Remove(journal.ReserveFile(recordsDir)) //nolint:forbidigo // in the state directory
	} else {
		_, _ = file.Write(noise)
	}
}

// reservePart says how much of the reserve to free.
type reservePart uint8

const (
	halfOfReserve reservePart = iota
	allOfReserve
)

// spendReserve frees part of the reserve, if the disk is almost full.
func (u *attempt) spendReserve(amount reservePart) {
	if len(u.Runs) == 0 {
		return
	}
	name := journal.ReserveFile(u.Runs[0].RecordsDir)
	if _, free := diskSpace(u.Runs[0].RecordsDir); free >= reserveSize {
		return
	}
	if amount == allOfReserve {
		_ = os.Remove(name) //nolint:forbidigo // in the state directory
	} else {
		_ = os.Truncate(name, hostfs.Lstat(name).Size/2)
	}
}
