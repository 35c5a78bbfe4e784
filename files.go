package cordon

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/feature/files"
)

// Files does a host program's own file operations under a policy's read and write rules, so that a
// model's file tools reach no more than its commands. No link that is swapped in can lead a call
// elsewhere. The rules hold with mode = "disabled" too. It is safe for concurrent use.
//
// Its methods are those of package os. A relative path starts where a command would, and every path
// is the host's: the sandbox's own /tmp and home are not in reach. An error is an *fs.PathError, which
// wraps a *BlockedError if the policy was the cause.
type Files struct {
	policy *Policy
	access *files.FS
}

// Files returns the file operations that obey this policy.
func (p *Policy) Files() *Files { return &Files{p, files.New(p.loaded())} }

func (f *Files) failure(op, name string, err error) error {
	if refusal, ok := errors.AsType[*files.DeniedError](err); ok {
		err = f.policy.blocked(refusal.Category, refusal.Path, refusal.Hint)
	} else if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// OpenFile opens a regular file or a folder, and never a device, a FIFO or a socket. It opens no protected path
// for writing, as the content is not known yet.
func (f *Files) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	file, err := f.access.OpenFile(name, flag, perm)
	return file, f.failure("open", name, err)
}

// Open opens for reading.
func (f *Files) Open(name string) (*os.File, error) { return f.OpenFile(name, os.O_RDONLY, 0) }

// ReadFile reads a whole file into memory. Use Open for a file that may be very large.
func (f *Files) ReadFile(name string) ([]byte, error) {
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// ReadDir lists a folder, sorted by name.
func (f *Files) ReadDir(name string) ([]fs.DirEntry, error) {
	folder, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	// Readdir describes each entry now, by the descriptor. ReadDir's entries would do so later, by a path that a
	// command could have swapped.
	infos, err := folder.Readdir(0)
	entries := make([]fs.DirEntry, len(infos))
	for i, info := range infos {
		entries[i] = fs.FileInfoToDirEntry(info)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// Stat describes a file that Open could open.
func (f *Files) Stat(name string) (fs.FileInfo, error) {
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Stat()
}

// WriteFile makes or replaces a file's content. At a protected path, the content lands if it is harmless or came from
// the host. Any other is held for `cordon review`, and the error says so.
func (f *Files) WriteFile(name string, data []byte, perm fs.FileMode) error {
	return f.failure("open", name, f.access.WriteFile(name, data, perm))
}

// MkdirAll makes a folder and its parents.
func (f *Files) MkdirAll(name string, perm fs.FileMode) error {
	return f.failure("mkdir", name, f.access.MkdirAll(name, perm))
}

// Remove deletes a file, a link or an empty folder.
func (f *Files) Remove(name string) error { return f.failure("remove", name, f.access.Remove(name)) }

// Rename moves a file or a folder. A file that gets a protected name is judged as by WriteFile, and stays where it was
// if it is held. No file in a folder may be protected at its new place.
func (f *Files) Rename(oldName, newName string) error {
	return f.failure("rename", oldName, f.access.Rename(oldName, newName))
}
