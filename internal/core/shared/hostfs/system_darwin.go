package hostfs

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const searchFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

func chmodOpen(fd int, mode uint32) error { return unix.Fchmod(fd, mode) }

func pin(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_EVTONLY|unix.O_SYMLINK|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// clone makes to share from's blocks, where the file system can.
func clone(_, _ *os.File) bool { return false }

// Identity tells a file from a later one with the same inode number. It is ""
// if there is no such file.
func Identity(name string) string {
	var stat unix.Stat_t
	if unix.Lstat(name, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d@%d.%d", stat.Ino, stat.Btim.Sec, stat.Btim.Nsec)
}

// MakeSpecial makes a FIFO or a socket's name, with exactly that mode.
func (Entry) MakeSpecial(uint32) error { return unix.ENOTSUP }

// openInOneStep opens a folder whose path holds no link.
func openInOneStep(folder string) (int, error) {
	return unix.Open(folder, searchFlags&^unix.O_NOFOLLOW|unix.O_NOFOLLOW_ANY, 0)
}

// CloneTo makes a new file that shares this one's blocks. It reports whether the file system could.
func (e Entry) CloneTo(to Entry) bool {
	from, err := e.Open(unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer from.Close()
	if unix.Fclonefileat(int(from.Fd()), to.Dir, to.Name, 0) != nil {
		return false
	}
	_ = to.Chmod(0o600) // the folder is private, whatever the mode
	return true
}

// HasWriter cannot tell on macOS.
func (Entry) HasWriter() (bool, error) { return false, unix.ENOTSUP }

// ClonesByName says that only CloneTo can clone here, and CopyInto cannot.
const ClonesByName = true

// IsMountedFile is false, as only a folder can be mounted on.
func IsMountedFile(string) bool { return false }
