package sandboxinit

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A descriptor from the host stays on the host's writable mount. Through it a
// command could chmod the file, or, if that lies in the workspace, open it
// again for writing past any protection.

// inputFile is standard input, opened again on a read-only mount.
type inputFile struct{ original, reopened int }

// guardInput swaps a read-only file on standard input for one that stays so.
// It leaves a file that has no name here, or that this user could not open.
func (w *walls) guardInput(fd int) {
	var given, named unix.Stat_t
	if unix.Fstat(fd, &given) != nil || given.Mode&unix.S_IFMT != unix.S_IFREG {
		return
	}
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	name, err := os.Readlink(fdPath(fd))
	if err != nil || flags&unix.O_ACCMODE != unix.O_RDONLY {
		return
	}
	tree, err := cloneAt(unix.AT_FDCWD, name, inert|unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return
	}
	defer unix.Close(tree)
	if unix.Fstat(tree, &named) != nil || named.Dev != given.Dev || named.Ino != given.Ino {
		return
	}
	reopened, err := unix.Open(fdPath(tree), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	if original, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		copyOffset(reopened, original)
		w.input = &inputFile{original, reopened}
		_ = unix.Dup3(reopened, fd, unix.O_CLOEXEC)
	}
}

// returnInput moves the caller's place in the file past what the command read.
func (w *walls) returnInput() {
	if w != nil && w.input != nil {
		copyOffset(w.input.original, w.input.reopened)
		_ = unix.Close(w.input.original) // it may hold a lock of the caller's
	}
}

func copyOffset(to, from int) {
	if offset, err := unix.Seek(from, 0, io.SeekCurrent); err == nil {
		_, _ = unix.Seek(to, offset, io.SeekStart)
	}
}

// guardNull swaps the host's /dev/null for the sandbox's, where the user owns it.
func guardNull(streams []int) error {
	for _, fd := range streams {
		var stat unix.Stat_t
		if os.Geteuid() != 0 || unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR || stat.Rdev != unix.Mkdev(1, 3) {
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
