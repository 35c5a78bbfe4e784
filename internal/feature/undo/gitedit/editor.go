// Package gitedit changes a repository's refs, stashes and index for undo, without running git, which would act on
// a hostile repository's config and hooks. Package gitrepo does the reading.
//
// Start with editor.go, which replaces one file under git's own lock. refs.go and index.go build on that.
package gitedit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Editor changes a git directory under git's own locks, so that git may run beside it. It follows no link.
type Editor struct {
	Dir string
	// Message goes in the reflogs.
	Message string
	// WrapChange is called for each file that is replaced or removed, and must call act to do so.
	WrapChange func(file string, act func() error) error
}

// lockFile is git's lock on a file. Its holder creates NAME.lock, writes the new content there, and renames it to NAME.
type lockFile struct {
	Editor
	name        string
	isCommitted bool
}

func (e Editor) lock(rel string) (*lockFile, error) {
	l := &lockFile{Editor: e, name: e.Dir + "/" + rel}
	if err := hostfs.MakeDir(path.Dir(l.name), 0o777); err != nil {
		return nil, err
	}
	err := hostfs.With(l.name+".lock", true, func(entry hostfs.Entry) error { return create(entry, nil) })
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s.lock exists; if no git is running, remove that", l.name)
	}
	return l, err
}

func create(entry hostfs.Entry, data []byte) error {
	fd, err := unix.Openat(entry.Dir, entry.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return err
	}
	return writeAll(os.NewFile(uintptr(fd), entry.Name), data)
}

func writeAll(file *os.File, data []byte) error {
	_, err := file.Write(data)
	return errors.Join(err, file.Close())
}

// commit replaces the locked file, and so releases the lock. Unless modified is 0, the file gets that mtime.
func (l *lockFile) commit(data []byte, modified int64) error {
	return hostfs.With(l.name, true, func(entry hostfs.Entry) error {
		lock := entry.Sibling(entry.Name + ".lock")
		file, err := lock.Open(os.O_WRONLY)
		if err == nil {
			err = writeAll(file, data)
		}
		if err == nil && modified != 0 {
			err = lock.SetTimes(modified)
		}
		if err != nil {
			return err
		}
		if info, _ := entry.Stat(); info.Kind() == unix.S_IFDIR {
			_ = entry.Remove() // git leaves the folders of deleted refs
		}
		err = l.WrapChange(l.name, func() error { return lock.MoveTo(entry) })
		l.isCommitted = err == nil
		return err
	})
}

func (l *lockFile) release() {
	if !l.isCommitted {
		_ = hostfs.With(l.name+".lock", true, hostfs.Entry.Remove)
	}
}

func (e Editor) remove(rel string) error {
	name := e.Dir + "/" + rel
	if info, err := hostfs.Look(name); info.Kind() != unix.S_IFREG {
		return err
	}
	return e.WrapChange(name, func() error { return hostfs.With(name, true, hostfs.Entry.Remove) })
}

// Rewrite locks a file, and replaces its content with what change returns. If change returns nil, the file is
// removed. Unless modified is 0, the file gets that mtime.
func (e Editor) Rewrite(rel string, modified int64, change func(old []byte) ([]byte, error)) error {
	lock, err := e.lock(rel)
	if err != nil {
		return err
	}
	defer lock.release()
	var old []byte
	err = hostfs.With(lock.name, false, func(entry hostfs.Entry) (err error) {
		info, _ := entry.Stat()
		if info.Mode != 0 && info.Kind() != unix.S_IFDIR {
			old, err = entry.Read(gitrepo.MaxIndex)
		}
		return err
	})
	if err != nil {
		return err
	}
	data, err := change(old)
	switch {
	case err != nil:
		return err
	case data == nil:
		return e.remove(rel)
	case old != nil && slices.Equal(data, old):
		return nil
	}
	return lock.commit(data, modified)
}
