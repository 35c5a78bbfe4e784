package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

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
		err := e.Each(0o200, func(child Entry, _ uint32) error { return child.RemoveAll() })
		if err != nil && !IsAbsent(err) {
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
