package files

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/landing"
)

// This file has the changes whose whole content is known. Only they can land at a protected path, or be held there.

// WriteFile makes a file, or replaces its content.
func (f *FS) WriteFile(name string, data []byte, mode fs.FileMode) error {
	return f.change(func() error {
		place, err := f.locate(name, itsTarget)
		if err == nil {
			err = f.checkWritable(place.Path)
		}
		if err != nil {
			return err
		}
		if !f.needsContent(place, unix.S_IFREG) {
			return f.writeInPlace(place, data, mode)
		}
		file := held.File{Mode: unix.S_IFREG | uint32(mode.Perm())&0o755, Data: data}
		if old := hostfs.Lstat(place.Path); old.Kind() == unix.S_IFREG {
			file.Mode = old.Mode
		}
		return f.put(place, landing.Version{File: file})
	})
}

func (f *FS) writeInPlace(place hostfs.Place, data []byte, mode fs.FileMode) error {
	if err := f.checkCreate(place, unix.S_IFREG); err != nil {
		return err
	}
	return hostfs.At(place.Path, func(entry hostfs.Entry) error {
		file, err := f.open(entry, place.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
		if err != nil {
			return err
		}
		_, err = file.Write(data)
		return errors.Join(err, file.Close())
	})
}

func (f *FS) needsContent(place hostfs.Place, kind uint32) bool {
	return f.protection().NeedsContent(protect.Write{Path: place.Path, Kind: kind, Links: linksOf(place)})
}

// put lands a version at a protected path, or deletes the file there. A write that is held is an error too, since
// nothing else would tell the caller.
func (f *FS) put(place hostfs.Place, v landing.Version) error {
	f.protection()
	d, err := f.lander.Put(place.Path, v, linksOf(place)...)
	if violation, isViolation := errors.AsType[*protect.Violation](err); isViolation {
		return &DeniedError{writing, violation.Path, f.rules.Hint(violation.Path, violation.Verdict)}
	}
	if err == nil && d.Outcome == protect.Hold {
		return &DeniedError{writing, d.Path, d.Held.Reason + "; it is held until you run `cordon review`"}
	}
	return err
}

// renameOnto gives a protected path the content of a file, which then goes. If the content is held, the file stays.
func (f *FS) renameOnto(source hostfs.Entry, from string, to hostfs.Place) error {
	if err := f.checkWritable(to.Path); err != nil {
		return err
	}
	if from == to.Path {
		return nil
	}
	if err := f.checkUnpinned(to.Path); err != nil {
		return err
	}
	v, err := landing.Read(source)
	if err == nil {
		err = f.put(to, v)
	}
	if err != nil {
		return err
	}
	return source.Remove()
}

// checkUnpinned keeps the folders and links that lead to something hidden or protected.
func (f *FS) checkUnpinned(name string) error {
	if f.plan.IsPinned(name) || !f.plan.MayWrite(path.Dir(name)) {
		const hint = "a grant or a denial names it, or something in it, so it must stay where it is"
		return &DeniedError{writing, name, hint}
	}
	return nil
}
