package hostfs

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// O_PATH passes through folders that may be searched but not listed.
const searchFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

// chmodOpen changes the mode of what a descriptor is open on, with O_PATH too.
func chmodOpen(fd int, mode uint32) error { return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode) }

// pin opens any file without following it or needing permission on it.
func pin(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// clone makes to share from's blocks, where the file system can.
func clone(to, from *os.File) bool { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil }

// Identity tells a file from a later one with the same inode number. It is ""
// if there is no such file.
func Identity(name string) string {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d@%d.%d", stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
}

// MakeSpecial makes a FIFO or a socket's name, with exactly that mode.
func (e Entry) MakeSpecial(mode uint32) error {
	if err := unix.Mknodat(e.Dir, e.Name, mode, 0); err != nil {
		return err
	}
	return e.Chmod(mode)
}

// openInOneStep opens a folder whose path holds no link.
func openInOneStep(folder string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, folder, &unix.OpenHow{Flags: searchFlags, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// CloneTo makes a new file that shares this one's blocks. It reports whether the file system could.
func (e Entry) CloneTo(to Entry) bool {
	from, err := e.Open(unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer from.Close()
	file, err := to.Create(0o600)
	if err != nil {
		return false
	}
	defer file.Close()
	if !clone(file, from) {
		_ = to.Remove()
		return false
	}
	return true
}

// HasWriter reports whether any process has a regular file open for writing. The kernel
// grants a read lease only if none has. It fails where the file system has no leases.
func (e Entry) HasWriter() (bool, error) {
	fd, err := unix.Openat(e.Dir, e.Name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if errors.Is(err, unix.EAGAIN) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	// A child that has yet to exec may share the descriptor, so closing it is not enough.
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return false, err
}

// ClonesByName is false, as CopyInto clones here where it can.
const ClonesByName = false

// IsMountedFile reports whether a regular file is mounted at a path, and read-only as a mask is.
func IsMountedFile(name string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &stat)
	if err != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return false
	}
	var system unix.Statfs_t
	return unix.Statfs(name, &system) != nil || system.Flags&unix.ST_RDONLY != 0
}
