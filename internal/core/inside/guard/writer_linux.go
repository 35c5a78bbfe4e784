package guard

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// writer changes the disk, and has undo save each path first. It judges nothing.
type writer struct {
	undo     Undo // nil if nothing is saved
	lock     *workspaceLock
	areas    *areas
	reporter *reporter
	changes  *changeLog
}

// perform saves a place, and then acts on it.
func (w *writer) perform(p *Place, change Change, act func() error) error {
	err := w.save(p, change)
	if err == nil {
		err = act()
	}
	if errors.Is(err, unix.EROFS) && !isPythonCache(p) {
		w.reporter.Report(link.ReadOnly, p.Path, "")
	}
	return err
}

// remove deletes a file, and notes that.
func (w *writer) remove(p *Place) error {
	err := w.perform(p, Remove, p.Remove)
	if err == nil {
		w.changes.noteRemoved(p)
	}
	return err
}

// install puts a new file or link at a place in one step. No descriptor and no other name leads to the new inode.
// A file that has a write grant to itself cannot be replaced, and is overwritten.
func (w *writer) install(p *Place, c content) error {
	overwrite := func() error {
		return w.overwrite(p, io.NewSectionReader(bytes.NewReader(c.Data), 0, int64(len(c.Data))), c.Mode&0o777)
	}
	if w.areas.isGrantedFile(p) && !c.IsLink() {
		return overwrite()
	}
	err := w.replace(p, func(temp hostfs.Entry) error {
		if c.IsLink() {
			return unix.Symlinkat(string(c.Data), temp.Dir, temp.Name)
		}
		file, err := temp.Create(c.Mode & 0o777)
		if err != nil {
			return err
		}
		_, err = file.Write(c.Data)
		if c.modified != 0 {
			_ = temp.SetTimes(c.modified)
		}
		return errors.Join(err, file.Close())
	})
	if errors.Is(err, unix.EBUSY) && !c.IsLink() {
		return overwrite() // the host has mounted a file there, as a container may
	}
	return err
}

// overwrite gives a file another content and mode, and keeps its inode.
func (w *writer) overwrite(p *Place, source *io.SectionReader, mode uint32) error {
	return w.perform(p, Write, func() error {
		file, err := p.Open(unix.O_WRONLY)
		if err != nil {
			return err
		}
		// A full disk must leave the old content whole.
		if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, source.Size()); hostfs.IsFull(err) {
			return errors.Join(err, file.Close())
		}
		w.changes.noteChanged(p, unix.S_IFREG)
		size, err := io.Copy(file, source)
		if err == nil {
			err = file.Truncate(size)
		}
		_ = unix.Fchmod(int(file.Fd()), mode) // the file may be another user's
		return errors.Join(err, file.Close())
	})
}

// replace has write make a file under a temporary name, and renames that to the place.
func (w *writer) replace(p *Place, write func(temp hostfs.Entry) error) error {
	return w.perform(p, Remove, func() error {
		temp := p.Sibling(".cordon-" + strconv.FormatUint(rand.Uint64(), 16))
		err := write(temp)
		if err == nil {
			err = temp.MoveTo(p.Entry)
		}
		if err != nil {
			_ = temp.Remove()
			return err
		}
		w.changes.noteChanged(p, unix.S_IFREG)
		return nil
	})
}

// at calls use for the place at a real path, under the workspace's lock.
func (w *writer) at(name string, use func(*Place) error) error {
	if err := w.lock.acquire(); err != nil {
		return err
	}
	return hostfs.With(name, false, func(entry hostfs.Entry) error {
		info, err := entry.Stat()
		if err != nil {
			return err
		}
		return use(&Place{Entry: entry, Path: name, Info: info})
	})
}

// makeFolders makes a folder at a real path, and those above it, unless they exist.
func (w *writer) makeFolders(dir string) error {
	if hostfs.Lstat(dir).Mode != 0 {
		return nil
	}
	if err := w.makeFolders(path.Dir(dir)); err != nil {
		return err
	}
	return w.at(dir, func(p *Place) error {
		return w.perform(p, Write, func() error { return unix.Mkdirat(p.Dir, p.Name, 0o777) })
	})
}

func (w *writer) savesAny() bool { return w.undo != nil }

func (w *writer) saves(p *Place) bool { return w.savesAny() && w.areas.isGuarded(p) }

// save keeps a place's old state. If it fails, the place must not change.
func (w *writer) save(p *Place, change Change) error {
	if !w.saves(p) {
		return nil
	}
	return w.refuseUnsaved(p, w.undo.Before(p.Path, p.Info, change))
}

func (w *writer) saveMove(p *Place, to string) error {
	if !w.saves(p) {
		return nil
	}
	return w.refuseUnsaved(p, w.undo.BeforeMove(p.Path, to, p.Info))
}

// refuseUnsaved reports undo's error, if there is one, and returns the errno for the caller.
func (w *writer) refuseUnsaved(p *Place, err error) error {
	if err == nil {
		return nil
	}
	errno, isErrno := errors.AsType[unix.Errno](err)
	if !isErrno {
		errno = unix.EIO
	}
	hint := "it cannot be saved for undo: " + errno.Error() + "; "
	if hostfs.IsFull(errno) {
		hint += "make room in the state directory, as `cordon clean` does, or "
	}
	w.reporter.Report(link.DeniedWrite, p.Path, hint+"go without, by --no-undo")
	return errno
}

// initUmask is init's own umask. The guard sets it to the caller's before it makes a file. Masking the mode would not
// do, since a default ACL overrides a umask but not a mode.
type initUmask struct {
	mask  int
	isSet bool
}

func (u *initUmask) set(mask int) {
	if !u.isSet || u.mask != mask {
		*u = initUmask{mask: mask, isSet: true}
		unix.Umask(mask)
	}
}
