package hostfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// Entry is a name in an open folder. Nothing done through it follows a link.
//
// A command can take its own permissions away from a file, and give them back
// later. So that this hides nothing, an Entry borrows them for as long as it needs.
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
	return Info{uint32(stat.Mode), stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), uint64(stat.Dev), stat.Ino, uint64(stat.Nlink)}
}

// Kind returns one of the S_IF values, or 0.
func (i Info) Kind() uint32 { return i.Mode & unix.S_IFMT }

// Stat returns the zero Info for a name that is absent.
func (e Entry) Stat() (Info, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(e.Dir, e.Name, &stat, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
		return Info{}, nil
	} else if err != nil {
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

// With calls use for the entry at a real path, with its folder searchable and,
// if change is set, writable.
func With(name string, change bool, use func(Entry) error) error {
	folder, base := path.Split(name)
	dir, err := openInOneStep(folder)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		dir, err = openBorrowing(folder)
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	need := uint32(0o100)
	if change {
		need = 0o300
	}
	defer borrow(dir, need)()
	return use(Entry{dir, base})
}

// openBorrowing opens a folder one name at a time, through those that its owner may not search too.
func openBorrowing(folder string) (int, error) {
	dir, err := unix.Open("/", searchFlags, 0)
	for part := range strings.SplitSeq(strings.Trim(folder, "/"), "/") {
		if err != nil || part == "" {
			break
		}
		parent := dir
		dir, err = unix.Openat(parent, part, searchFlags, 0)
		if errors.Is(err, unix.EACCES) {
			giveBack := borrow(parent, 0o100)
			dir, err = unix.Openat(parent, part, searchFlags, 0)
			giveBack()
		}
		_ = unix.Close(parent)
	}
	return dir, err
}

// OpenFolder returns a descriptor to name paths from, on a folder whose path holds no link.
func OpenFolder(dir string) (int, error) { return openInOneStep(dir) }

// WithoutBorrowing is With, but borrows no permission. So it changes no mode, not even for a moment.
func WithoutBorrowing(name string, use func(Entry) error) error {
	folder, base := path.Split(name)
	dir, err := openInOneStep(folder)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return use(Entry{dir, base})
}

// Peek returns the status of a real path, and follows no link. Beneath a file or a link there is nothing: the zero Info.
func Peek(name string) (info Info, err error) {
	err = WithoutBorrowing(name, func(entry Entry) (err error) {
		info, err = entry.Stat()
		return err
	})
	if IsCutOff(err) {
		return Info{}, nil
	}
	return info, err
}

// Look is Peek, but also sees into folders that their owner may not search.
func Look(name string) (Info, error) {
	info, err := Peek(name)
	if err == nil {
		return info, nil
	}
	err = With(name, false, func(entry Entry) (err error) {
		info, err = entry.Stat()
		return err
	})
	if IsCutOff(err) {
		return Info{}, nil
	}
	return info, err
}

// IsCutOff reports whether an error of With means that a folder on the way is absent, or is no folder.
func IsCutOff(err error) bool { return IsAbsent(err) || errors.Is(err, unix.ELOOP) }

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

// Each calls visit for everything in a folder, with the owner's permissions in need borrowed.
func (e Entry) Each(need uint32, visit func(child Entry, kind uint32) error) error {
	pinned, err := unix.Openat(e.Dir, e.Name, searchFlags, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pinned)
	defer borrow(pinned, 0o500|need)()
	fd, err := unix.Openat(pinned, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	folder := os.NewFile(uintptr(fd), e.Name)
	children, err := folder.ReadDir(0)
	_ = folder.Close()
	for i := 0; err == nil && i < len(children); i++ {
		err = visit(Entry{pinned, children[i].Name()}, KindOf(children[i].Type()))
	}
	return err
}

// KindOf returns the S_IF value of a mode. All that is special counts as a FIFO.
func KindOf(mode fs.FileMode) uint32 {
	switch {
	case mode.IsDir():
		return unix.S_IFDIR
	case mode.IsRegular():
		return unix.S_IFREG
	case mode&fs.ModeSymlink != 0:
		return unix.S_IFLNK
	}
	return unix.S_IFIFO
}

// Descend calls visit for everything beneath a folder whose path is base,
// parents first.
func (e Entry) Descend(base string, visit func(child Entry, name string, kind uint32) error) error {
	return e.Each(0, func(child Entry, kind uint32) error {
		name := path.Join(base, child.Name)
		if err := visit(child, name, kind); err != nil || kind != unix.S_IFDIR {
			return err
		}
		return child.Descend(name, visit)
	})
}

// Remove deletes a file or an empty folder. One that is absent is no error.
func (e Entry) Remove() error {
	info, err := e.Stat()
	switch {
	case info.Mode == 0:
		return err
	case info.Kind() == unix.S_IFDIR:
		return unix.Unlinkat(e.Dir, e.Name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(e.Dir, e.Name, 0)
}

// RemoveAll deletes the entry and all beneath it, also where that is read-only.
func (e Entry) RemoveAll() error {
	if info, _ := e.Stat(); info.Kind() == unix.S_IFDIR {
		if err := e.Each(0o200, func(child Entry, _ uint32) error { return child.RemoveAll() }); err != nil && !IsAbsent(err) {
			return err
		}
	}
	return e.Remove()
}

// RemoveAll is Entry.RemoveAll for a real path.
func RemoveAll(name string) error {
	if err := With(name, true, Entry.RemoveAll); err != nil && !IsAbsent(err) {
		return describe(name, err)
	}
	return nil
}

// CopyTo copies files, links and folders to a place that is absent.
func (e Entry) CopyTo(to Entry) error {
	info, err := e.Stat()
	switch info.Kind() {
	case unix.S_IFLNK:
		target, err := e.Readlink()
		if err != nil {
			return err
		}
		return unix.Symlinkat(target, to.Dir, to.Name)
	case unix.S_IFREG:
		file, err := to.Create(info.Mode & 0o777)
		if err != nil {
			return err
		}
		return errors.Join(e.CopyInto(file), file.Close())
	case unix.S_IFDIR:
		_ = unix.Mkdirat(to.Dir, to.Name, 0o700)
		dir, err := unix.Openat(to.Dir, to.Name, searchFlags, 0)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		return e.Each(0, func(child Entry, _ uint32) error { return child.CopyTo(Entry{dir, child.Name}) })
	}
	return err
}

// CopyInto puts a regular file's content in an empty file, by reflink where it can.
func (e Entry) CopyInto(to *os.File) error {
	from, err := e.Open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer from.Close()
	if !clone(to, from) {
		err = copySparse(to, from)
	}
	return err
}
