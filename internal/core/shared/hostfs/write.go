package hostfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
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

// At calls use for the entry at a path that must hold no link. Unlike With, it borrows no permission.
func At(name string, use func(Entry) error) error {
	dir, err := openReal(path.Dir(name), 0)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer unix.Close(dir)
	return use(Entry{dir, cmp.Or(name[strings.LastIndexByte(name, '/')+1:], ".")})
}

// Output is a file to be written later, at a place that is fixed now.
type Output struct {
	// Durable has the file reach the disk before a write returns.
	Durable bool

	mode uint32
	// isExact means that the umask does not apply to mode.
	isExact bool
	name    string
	dir     int
	stream  *os.File // in place of dir, for a pipe or a device
}

// OpenOutput fixes where name is. It follows links and accepts streams such as
// /dev/stderr, but not where hostile reports that a command may have put them.
func OpenOutput(name string, hostile func(string) bool) (*Output, error) {
	place := Resolve(name)
	for _, link := range place.Links {
		if hostile(link.Path) {
			return nil, fmt.Errorf("%s: %s is a link that a sandboxed command can change; name the real path", name, link.Path)
		}
	}
	isStream := place.Exists && !place.Mode.IsRegular()
	if isStream && hostile(place.Path) {
		return nil, fmt.Errorf("%s: not a regular file", name)
	}
	if isStream || strings.HasPrefix(name, "/dev/std") || strings.HasPrefix(name, "/dev/fd/") || strings.HasPrefix(name, "/proc/self/fd/") {
		stream, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|unix.O_NOCTTY, 0)
		if err != nil {
			return nil, describe(name, err)
		}
		return &Output{name: name, stream: stream}, nil
	}
	dir, err := openReal(path.Dir(place.Path), 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Faccessat(dir, ".", unix.W_OK, 0); err != nil {
		_ = unix.Close(dir)
		return nil, describe(path.Dir(place.Path), err)
	}
	return &Output{name: place.Path, dir: dir, mode: 0o666}, nil
}

// WriteState replaces a file that only the user may read, atomically and durably.
func WriteState(name string, data []byte) error { return WriteWithMode(name, data, 0o600) }

// WriteWithMode is WriteState for a file that gets exactly that mode.
func WriteWithMode(name string, data []byte, mode fs.FileMode) error {
	output, err := OpenState(name)
	if err != nil {
		return err
	}
	defer output.Close()
	output.Durable, output.mode, output.isExact = true, uint32(mode.Perm()), true
	return output.Replace(data)
}

// OpenState is OpenOutput for a file that only the user may read. It makes the folder.
func OpenState(name string) (*Output, error) {
	dir, err := openReal(Resolve(path.Dir(name)).Path, 0o700)
	if err != nil {
		return nil, err
	}
	return &Output{name: name, dir: dir, mode: 0o600}, nil
}

// Close gives up the place.
func (o *Output) Close() error {
	if o.stream != nil {
		return o.stream.Close()
	}
	return unix.Close(o.dir)
}

// Replace writes the file atomically, in place of whatever has its name now.
func (o *Output) Replace(data []byte) error {
	return o.publish(data, func(temp, name string) error { return unix.Renameat(o.dir, temp, o.dir, name) })
}

// Create writes the file atomically, and fails with fs.ErrExist if there is one.
func (o *Output) Create(data []byte) error {
	return o.publish(data, func(temp, name string) error {
		err := unix.Linkat(o.dir, temp, o.dir, name, 0)
		if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.ENOTSUP) {
			return err
		}
		// This file system has no hard links.
		if _, exists := Owner(o.name); exists {
			return fs.ErrExist
		}
		return unix.Renameat(o.dir, temp, o.dir, name)
	})
}

func (o *Output) publish(data []byte, install func(temp, name string) error) error {
	if o.stream != nil {
		_, err := o.stream.Write(data)
		return err
	}
	temp := fmt.Sprintf(".cordon-%x", rand.Uint64())
	fd, err := unix.Openat(o.dir, temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, o.mode)
	if err != nil {
		return describe(o.name, err)
	}
	defer func() { _ = unix.Unlinkat(o.dir, temp, 0) }()
	file := os.NewFile(uintptr(fd), temp)
	if o.isExact {
		_ = unix.Fchmod(fd, o.mode) // some file systems have no modes
	}
	if _, err = file.Write(data); err == nil && o.Durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = install(temp, path.Base(o.name))
	}
	if err != nil {
		return describe(o.name, err)
	}
	if o.Durable {
		if dir, err := unix.Openat(o.dir, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			_, _ = unix.Fsync(dir), unix.Close(dir)
		}
	}
	return nil
}
