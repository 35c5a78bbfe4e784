package hostfs

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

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

// OpenOutput opens the folder of name now, so that a command cannot redirect the later write. It follows links, and
// accepts streams such as /dev/stderr, but not at a path where hostile reports that a command may have put them.
func OpenOutput(name string, hostile func(string) bool) (*Output, error) {
	place := Resolve(name)
	for _, link := range place.Links {
		if hostile(link.Path) {
			const format = "%s: %s is a link that a sandboxed command can change; name the real path"
			return nil, fmt.Errorf(format, name, link.Path)
		}
	}
	isStream := place.Exists && !place.Mode.IsRegular()
	if isStream && hostile(place.Path) {
		return nil, fmt.Errorf("%s: not a regular file", name)
	}
	if isStream || namesDescriptor(name) {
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

// namesDescriptor reports whether name stands for one of this process's open files, as /dev/stderr does.
func namesDescriptor(name string) bool {
	return strings.HasPrefix(name, "/dev/std") ||
		strings.HasPrefix(name, "/dev/fd/") ||
		strings.HasPrefix(name, "/proc/self/fd/")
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
	output.Durable = true
	output.mode, output.isExact = uint32(mode.Perm()), true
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

// Close releases the folder or the stream.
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
			_ = unix.Fsync(dir)
			_ = unix.Close(dir)
		}
	}
	return nil
}
