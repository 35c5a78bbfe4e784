package sandboxinit

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A descriptor from the host stays on the host's writable mount. Through it, a command could chmod the file. If the
// file lies in the workspace, the command could also open it again for writing, past any protection.

// inputFile is standard input, opened again on a read-only mount.
type inputFile struct{ original, reopened int }

// reopenReadOnly replaces a file that is open for reading at fd with the same file on a read-only mount. It returns
// nil, and leaves fd alone, if the file has no name here or this user cannot open it.
func reopenReadOnly(fd int) *inputFile {
	var given, named unix.Stat_t
	if unix.Fstat(fd, &given) != nil || given.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	name, err := os.Readlink(fdPath(fd))
	if err != nil || flags&unix.O_ACCMODE != unix.O_RDONLY {
		return nil
	}
	tree, err := cloneAt(unix.AT_FDCWD, name, inert|unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return nil
	}
	defer unix.Close(tree)
	if unix.Fstat(tree, &named) != nil || named.Dev != given.Dev || named.Ino != given.Ino {
		return nil
	}
	reopened, err := unix.Open(fdPath(tree), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	original, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	copyOffset(reopened, original)
	_ = unix.Dup3(reopened, fd, unix.O_CLOEXEC)
	return &inputFile{original, reopened}
}

// handBack moves the caller's offset in the file past what the command has read.
func (f *inputFile) handBack() {
	if f != nil {
		copyOffset(f.original, f.reopened)
		_ = unix.Close(f.original) // it may hold a lock of the caller's
	}
}

func copyOffset(to, from int) {
	if offset, err := unix.Seek(from, 0, io.SeekCurrent); err == nil {
		_, _ = unix.Seek(to, offset, io.SeekStart)
	}
}

// ReplaceHostNull swaps the host's /dev/null for the sandbox's in each stream. Only root needs that, as its owner.
func ReplaceHostNull(streams []int) error {
	if os.Geteuid() != 0 {
		return nil
	}
	for _, fd := range streams {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR || stat.Rdev != unix.Mkdev(1, 3) {
			continue
		}
		null, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("opening /dev/null", err)
		}
		_ = unix.Dup3(null, fd, unix.O_CLOEXEC)
		_ = unix.Close(null)
	}
	return nil
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
