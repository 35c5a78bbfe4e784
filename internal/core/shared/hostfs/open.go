package hostfs

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// openReal opens a folder by a path that must hold no link, and makes what is
// missing of it if mode is not zero. It fails if a link was swapped in since
// the path was resolved.
func openReal(dir string, mode uint32) (int, error) {
	fd, err := unix.Open("/", searchFlags, 0)
	for name := range strings.SplitSeq(strings.Trim(dir, "/"), "/") {
		if err != nil || name == "" {
			break
		}
		parent := fd
		fd, err = unix.Openat(parent, name, searchFlags, 0)
		if errors.Is(err, unix.ENOENT) && mode != 0 {
			if err = unix.Mkdirat(parent, name, mode); err == nil || errors.Is(err, unix.EEXIST) {
				fd, err = unix.Openat(parent, name, searchFlags, 0)
			}
		}
		_ = unix.Close(parent)
	}
	if err != nil {
		return -1, describe(dir, err)
	}
	return fd, nil
}

// MakeDir makes a folder and its parents. The path must hold no link.
func MakeDir(dir string, mode uint32) error {
	fd, err := openReal(dir, mode)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// At calls use for the entry at a real path. Unlike With, it borrows no permission, and so changes no mode.
func At(name string, use func(Entry) error) error {
	folder := path.Dir(name)
	dir, err := openInOneStep(folder)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		// Not every kernel can open a path in one step.
		dir, err = openReal(folder, 0)
		err = errors.Unwrap(err)
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return use(Entry{dir, cmp.Or(name[strings.LastIndexByte(name, '/')+1:], ".")})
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

// Peek returns the status of a real path, and follows no link.
// It returns the zero Info for a path that is absent, or that lies beneath a file or a link.
func Peek(name string) (info Info, err error) {
	err = At(name, func(entry Entry) (err error) {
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

// HasWriter is Entry.HasWriter for a real path, with any error taken for no.
func HasWriter(name string) (isOpen bool) {
	_ = At(name, func(entry Entry) (err error) {
		isOpen, err = entry.HasWriter()
		return err
	})
	return isOpen
}
