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
