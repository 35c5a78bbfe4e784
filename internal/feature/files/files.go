// Package files holds a host program's own file operations to a policy. The operations are in files.go and
// protected.go, and their checks in judge.go.
//
// A path is resolved, the real place is judged, and the place is then opened one name at a time with no link followed.
// So a link that is swapped in can only make the call fail. A change takes the lock that the workspace's write guards
// share, so no command moves a folder meanwhile.
package files

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/landing"
)

// FS performs file operations under a policy. It is safe for concurrent use.
type FS struct {
	config *config.Config
	// onlyGranted leaves out the places that a command has by default.
	onlyGranted bool

	mu      sync.Mutex // guards the rest, and is held throughout a call
	plan    *layout.Plan
	planned time.Time
	rules   *protect.Rules  // nil until a change needs them
	lander  *landing.Lander // goes with rules
}

// New allows what a command could do. It reads nothing yet.
func New(c *config.Config) *FS { return &FS{config: c} }

// NewGranted is New for what filesystem.read and filesystem.write name, and no more.
func NewGranted(c *config.Config) *FS { return &FS{config: c, onlyGranted: true} }

// DeniedError is the error for a path that the policy keeps out of reach.
type DeniedError struct{ Category, Path, Hint string }

func (e *DeniedError) Error() string { return e.Path + ": " + e.Hint }

// read calls act while no other call runs.
func (f *FS) read(act func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return act()
}

// change calls act while no other call runs, and no command changes the workspace. It then claims the commits that
// act has brought about, as they are no more the host's own than a command's are.
func (f *FS) change(act func() error) error {
	return f.locked(func() error {
		err := act()
		if f.lander != nil {
			// The caller may have a file open. There is no run to warn in, and put has told of what is held.
			f.lander.Finish(origin.SomeSurvive, func(*link.Message) {})
		}
		return err
	})
}

func (f *FS) locked(act func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if recordsDir := f.recordsDir(); recordsDir != "" {
		unlock, err := hostfs.Lock(recordsDir)
		if err != nil {
			return err
		}
		defer unlock()
	}
	return act()
}

// finalLink says what a link at the end of a path stands for.
type finalLink uint8

const (
	itsTarget finalLink = iota
	itself
)

// locate returns where a path leads, and brings the plan up to date.
func (f *FS) locate(name string, final finalLink) (hostfs.Place, error) {
	if name == "" || strings.ContainsRune(name, 0) || len(name) > unix.PathMax {
		return hostfs.Place{}, fs.ErrInvalid
	}
	if !path.IsAbs(name) {
		name = f.config.StartDir() + "/" + name
	}
	place := hostfs.Resolve(name)
	dir, base := path.Split(strings.TrimRight(name, "/"))
	if final == itself && base != "" && base != "." && base != ".." {
		place = hostfs.Resolve(dir)
		place.Path = path.Join(place.Path, base)
	}
	return place, f.refresh(place.Path)
}

// OpenFile opens a regular file, or for reading a folder.
func (f *FS) OpenFile(name string, flags int, mode fs.FileMode) (file *os.File, err error) {
	const allowed = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREATE | os.O_EXCL | os.O_SYNC | os.O_TRUNC
	if flags&^allowed != 0 {
		return nil, fs.ErrInvalid
	}
	do, check := f.read, func(place hostfs.Place) error { return f.checkRead(place.Path) }
	if flags&^os.O_SYNC != 0 {
		do, check = f.change, func(place hostfs.Place) error { return f.checkCreate(place, unix.S_IFREG) }
	}
	final := itsTarget
	if flags&os.O_EXCL != 0 {
		final = itself
	}
	err = do(func() error {
		place, err := f.locate(name, final)
		if err == nil {
			err = check(place)
		}
		if err != nil {
			return err
		}
		return hostfs.At(place.Path, func(entry hostfs.Entry) (err error) {
			file, err = f.open(entry, place.Path, flags, mode)
			return err
		})
	})
	return file, err
}

// ErrSpecial is the error for a device, a FIFO or a socket, which is never opened.
var ErrSpecial = errors.New("not a regular file or a folder")

func (f *FS) open(entry hostfs.Entry, name string, flags int, mode fs.FileMode) (*os.File, error) {
	isPlain := func(info hostfs.Info) bool { return info.Kind() == unix.S_IFREG || info.Kind() == unix.S_IFDIR }
	// Opening a device can itself have effects, so look first.
	if info, _ := entry.Stat(); info.Mode != 0 && !isPlain(info) && flags&os.O_EXCL == 0 {
		return nil, ErrSpecial
	}
	const always = unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	// The file is truncated only once its other names have been judged.
	fd, err := unix.Openat(entry.Dir, entry.Name, flags&^os.O_TRUNC|always, uint32(mode.Perm()))
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	err = errors.Join(unix.Fstat(fd, &stat), unix.SetNonblock(fd, false))
	if err == nil && !isPlain(hostfs.InfoOf(&stat)) {
		err = ErrSpecial
	} else if err == nil && flags&^os.O_SYNC != 0 {
		err = f.checkOtherNames(hostfs.InfoOf(&stat))
	}
	if err == nil && flags&os.O_TRUNC != 0 {
		err = unix.Ftruncate(fd, 0)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Readlink returns the target of a link that may be read, wherever that leads.
func (f *FS) Readlink(name string) (target string, err error) {
	err = f.read(func() error {
		place, err := f.locate(name, itself)
		if err == nil {
			err = f.checkRead(place.Path)
		}
		if err != nil {
			return err
		}
		return hostfs.At(place.Path, func(entry hostfs.Entry) (err error) {
			target, err = entry.Readlink()
			return err
		})
	})
	return target, err
}

// MkdirAll makes a folder and its parents.
func (f *FS) MkdirAll(name string, mode fs.FileMode) error {
	return f.change(func() error {
		place, err := f.locate(name, itsTarget)
		if err != nil {
			return err
		}
		if place.Mode.IsDir() && f.checkRead(place.Path) == nil {
			return nil
		}
		missing := []string{place.Path}
		for dir := path.Dir(place.Path); f.plan.MayWrite(dir) && hostfs.Lstat(dir).Mode == 0; dir = path.Dir(dir) {
			missing = append(missing, dir)
		}
		// Nothing is made unless the whole path may be.
		for _, dir := range missing {
			if err := f.checkCreate(hostfs.Place{Path: dir, Links: place.Links}, unix.S_IFDIR); err != nil {
				return err
			}
		}
		for i := len(missing) - 1; i >= 0 && err == nil; i-- {
			err = hostfs.At(missing[i], func(entry hostfs.Entry) error {
				return unix.Mkdirat(entry.Dir, entry.Name, uint32(mode.Perm()))
			})
		}
		return err
	})
}

// Remove deletes a file, a link or an empty folder.
func (f *FS) Remove(name string) error {
	return f.change(func() error {
		place, err := f.locate(name, itself)
		if err == nil {
			err = cmp.Or(f.checkWritable(place.Path), f.checkUnpinned(place.Path))
		}
		if err != nil {
			return err
		}
		if hostfs.Lstat(place.Path).Mode == 0 {
			return unix.ENOENT
		}
		return f.put(place, landing.Version{})
	})
}

// Rename moves a file, or a folder that holds no protected file at its new place.
func (f *FS) Rename(oldName, newName string) error {
	return f.change(func() error {
		from, err := f.locate(oldName, itself)
		if err != nil {
			return err
		}
		to, err := f.locate(newName, itself)
		if err == nil {
			err = f.checkRemove(from)
		}
		if err != nil {
			return err
		}
		return hostfs.At(from.Path, func(source hostfs.Entry) error {
			if info, _ := source.Stat(); f.needsContent(to, info.Kind()) {
				return f.renameOnto(source, from.Path, to)
			}
			if err := f.checkMove(source, from.Path, to); err != nil {
				return err
			}
			f.rules.Refresh() // what they know of these folders is about to be wrong
			return hostfs.At(to.Path, source.MoveTo)
		})
	})
}

// CheckRead judges a path for a program that will open it itself. A link that is swapped in afterwards is not seen.
func (f *FS) CheckRead(name string) error {
	return f.read(func() error {
		place, err := f.locate(name, itsTarget)
		if err != nil {
			return err
		}
		return f.checkRead(place.Path)
	})
}

// CheckWrite is CheckRead for a program that will write to the path. In a repository it leaves a snapshot, so that the
// next run claims what that write brings about.
func (f *FS) CheckWrite(name string) error {
	return f.locked(func() error {
		place, err := f.locate(name, itsTarget)
		if err != nil {
			return err
		}
		if err := f.checkCreate(place, unix.S_IFREG); err != nil {
			return err
		}
		if info := hostfs.Lstat(place.Path); info.Links > 1 && info.Kind() == unix.S_IFREG {
			return f.checkOtherNames(info)
		}
		return nil
	})
}
