package held

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// The guard may put a stand-in at a held path for a moment. It lists each one in the records folder, so that a later
// run can remove those of a guard that was killed.

// StandInsFile is that list's name in a records folder.
const StandInsFile = "stand-ins"

// StandInList is that list. It has a shared lock for as long as it is open.
type StandInList struct {
	files journal.Files
	lock  *os.File // nil if the supervisor keeps the list, and so the lock
}

// OpenStandIns opens the list to add to it.
func OpenStandIns(files journal.Files) (*StandInList, error) {
	if files == nil {
		return nil, ErrNoStore
	}
	name := files.Path(StandInsFile)
	if name == "" {
		return &StandInList{files: files}, nil
	}
	file, err := journal.OpenLines(name)
	if err != nil {
		return nil, err
	}
	_ = file.Chmod(0o600) // init has the command's umask
	if err := unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(err, file.Close())
	}
	return &StandInList{files, file}, nil
}

// Add lists the file that is at a real path now.
func (l *StandInList) Add(name string) error {
	return l.files.Append(StandInsFile, []byte(journal.FormatLine(hostfs.Identity(name), name)))
}

// Close says that the caller's stand-ins are gone.
func (l *StandInList) Close() {
	if l.lock != nil {
		_ = l.lock.Close()
	}
}

// RemoveLeftStandIns removes the stand-ins that are still there, unless a guard has the list open.
func RemoveLeftStandIns(recordsDir string) {
	list := journal.Local(recordsDir).Path(StandInsFile)
	if recordsDir == "" || hostfs.Lstat(list).Size == 0 {
		return
	}
	file, err := journal.OpenLines(list)
	if err != nil {
		return
	}
	defer file.Close()
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return
	}
	lines, _ := io.ReadAll(file)
	journal.EachLine(lines, func(identity, name string) {
		// The user may have written to a stand-in that is an empty file.
		info := hostfs.Lstat(name)
		if hostfs.Identity(name) == identity && (info.Size == 0 || info.Kind() == unix.S_IFLNK) {
			_ = hostfs.With(name, true, hostfs.Entry.Remove)
		}
	})
	_ = file.Truncate(0)
}

// RemoveStandInList is for a workspace in which nothing runs.
func RemoveStandInList(recordsDir string) {
	RemoveLeftStandIns(recordsDir)
	_ = journal.Local(recordsDir).Remove(StandInsFile)
}
