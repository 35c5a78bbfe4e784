package hostfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// readFlags keeps a FIFO or a terminal from blocking or capturing the caller.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// ReadFile reads a regular file of at most limit bytes.
func ReadFile(name string, limit int64) ([]byte, error) {
	return readRegular(name, limit, os.Stat, os.OpenFile)
}

// ReadBeneath is ReadFile for a name in dir. No link may lead it out of dir.
func ReadBeneath(dir, name string, limit int64) ([]byte, error) {
	full := path.Join(dir, name)
	if _, err := os.Lstat(full); err != nil {
		return nil, describe(full, err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, describe(dir, err)
	}
	defer root.Close()
	return readRegular(full, limit,
		func(string) (fs.FileInfo, error) { return root.Stat(name) },
		func(_ string, flags int, mode fs.FileMode) (*os.File, error) { return root.OpenFile(name, flags, mode) })
}

// OpenRegular opens a regular file for reading.
func OpenRegular(name string) (*os.File, error) { return openRegular(name, os.Stat, os.OpenFile) }

type (
	statFunc func(string) (fs.FileInfo, error)
	openFunc func(string, int, fs.FileMode) (*os.File, error)
)

func openRegular(name string, stat statFunc, open openFunc) (*os.File, error) {
	// Opening a device can itself have effects, so look first.
	info, err := stat(name)
	if err != nil {
		return nil, describe(name, err)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: not a regular file", name)
	}
	file, err := open(name, readFlags, 0)
	if err != nil {
		return nil, describe(name, err)
	}
	if opened, err := file.Stat(); err != nil || !opened.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s: not a regular file", name)
	}
	return file, nil
}

func readRegular(name string, limit int64, stat statFunc, open openFunc) ([]byte, error) {
	file, err := openRegular(name, stat, open)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, describe(name, err)
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s: over the limit of %d MiB", name, limit>>20)
	}
	return data, nil
}

// describe puts the name that the user knows in place of the failed call's.
func describe(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// IsAbsent reports whether err means that there is no such file.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// List returns up to limit entries of a folder, in no order. A limit of 0 means all.
func List(dir string, limit int) (entries []fs.DirEntry, complete bool, err error) {
	file, err := os.OpenFile(dir, readFlags|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	if entries, err = file.ReadDir(limit); errors.Is(err, io.EOF) {
		err = nil
	}
	return entries, err == nil && (limit == 0 || len(entries) < limit), err
}

// PlainText drops a file's byte order mark, and makes each line end in "\n".
func PlainText(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
}
