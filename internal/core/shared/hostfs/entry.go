package hostfs

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Entry is a name in an open folder. Nothing done through it follows a link.
//
// A command can hide a file by taking the owner's permissions away from it, and give them back later. So an Entry
// "borrows" the permissions that it needs: it adds them to the mode, and restores the mode when it is done.
type Entry struct {
	Dir  int
	Name string
}

// Info is the part of a file's status that is the same on every system.
type Info struct {
	// Mode is as in stat(2), and 0 for a file that is absent.
	Mode                    uint32
	Size, Modified, Changed int64
	Device, Inode, Links    uint64
}

// InfoOf converts a file's status.
//
//nolint:unconvert // the fields' types differ between systems
func InfoOf(stat *unix.Stat_t) Info {
	return Info{
		Mode: uint32(stat.Mode), Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano(),
		Device: uint64(stat.Dev), Inode: stat.Ino, Links: uint64(stat.Nlink),
	}
}

// Kind returns one of the S_IF values, or 0.
func (i Info) Kind() uint32 { return i.Mode & unix.S_IFMT }

// Stat returns the zero Info for a name that is absent.
func (e Entry) Stat() (Info, error) {
	var stat unix.Stat_t
	err := unix.Fstatat(e.Dir, e.Name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) {
		return Info{}, nil
	}
	if err != nil {
		return Info{}, err
	}
	return InfoOf(&stat), nil
}

// Lstat is Stat for a path, with any error taken for absence.
func Lstat(name string) Info {
	info, _ := Entry{unix.AT_FDCWD, name}.Stat()
	return info
}

// Readlink returns a link's target.
func (e Entry) Readlink() (string, error) {
	var buffer [unix.PathMax]byte
	size, err := unix.Readlinkat(e.Dir, e.Name, buffer[:])
	return string(buffer[:max(size, 0)]), err
}

// borrow gives the owner the permissions in need, until giveBack is called.
func borrow(fd int, need uint32) (giveBack func()) {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return func() {}
	}
	info := InfoOf(&stat)
	if info.Mode&need == need || info.Kind() == unix.S_IFLNK || chmodOpen(fd, info.Mode&0o7777|need) != nil {
		return func() {}
	}
	return func() { _ = chmodOpen(fd, info.Mode&0o7777) }
}

// IsFull reports whether an error means that the disk has no room.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// Own returns the entry at one of Cordon's own paths, which no command can have shaped.
func Own(name string) Entry { return Entry{unix.AT_FDCWD, name} }

// Open opens a regular file that exists, for reading or for writing.
func (e Entry) Open(flags int) (*os.File, error) {
	flags |= unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Openat(e.Dir, e.Name, flags, 0)
	if errors.Is(err, unix.EACCES) {
		if pinned, pinErr := pin(e.Dir, e.Name); pinErr == nil {
			defer unix.Close(pinned)
			defer borrow(pinned, 0o600)()
			fd, err = unix.Openat(e.Dir, e.Name, flags, 0)
		}
	}
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		_ = unix.Close(fd)
		return nil, errors.New("not a regular file")
	}
	_ = unix.SetNonblock(fd, false) // or os would try to poll it
	return os.NewFile(uintptr(fd), e.Name), nil
}

// Read returns a regular file's content, or EFBIG if that is over limit.
func (e Entry) Read(limit int64) ([]byte, error) {
	file, err := e.Open(unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, unix.EFBIG
	}
	return data, err
}

// Create makes a new regular file with exactly that mode.
func (e Entry) Create(mode uint32) (*os.File, error) {
	fd, err := unix.Openat(e.Dir, e.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	_ = unix.Fchmod(fd, mode&0o7777) // some file systems have no modes
	return os.NewFile(uintptr(fd), e.Name), nil
}

// Chmod changes the mode of anything but a link.
func (e Entry) Chmod(mode uint32) error {
	fd, err := pin(e.Dir, e.Name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		return err
	}
	return chmodOpen(fd, mode&0o7777)
}

// SetTimes sets when a file was last read and changed, in nanoseconds.
func (e Entry) SetTimes(when int64) error {
	spec := unix.NsecToTimespec(when)
	return unix.UtimesNanoAt(e.Dir, e.Name, []unix.Timespec{spec, spec}, unix.AT_SYMLINK_NOFOLLOW)
}

// Sibling returns another name in the same folder.
func (e Entry) Sibling(name string) Entry { return Entry{e.Dir, name} }

// LinkTo gives the entry a second name.
func (e Entry) LinkTo(to Entry) error { return unix.Linkat(e.Dir, e.Name, to.Dir, to.Name, 0) }

// MoveTo renames the entry, in place of whatever is at to.
func (e Entry) MoveTo(to Entry) error { return unix.Renameat(e.Dir, e.Name, to.Dir, to.Name) }
