package journal

import (
	"errors"
	"io"
	"os"
	"path"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Files is the way to the files of lines that runs share. Each name is relative to a workspace's records folder.
// A guard that cannot reach that folder has an implementation that asks the supervisor.
type Files interface {
	// Path returns a file's path, or "" if this process has none for it.
	Path(name string) string
	// Stamp is cheap enough to precede each use of what was read earlier.
	Stamp(name string) Stamp
	// List returns the names in a folder, in no order.
	List(folder string) []string
	// Read returns a file from an offset on.
	Read(name string, from int64) ([]byte, error)
	// Append and Replace are atomic, and make the file and its folder if need be.
	Append(name string, lines []byte) error
	Replace(name string, lines []byte) error
	// Remove succeeds if the file is absent.
	Remove(name string) error
	// Join returns a file that other runs, going or killed, have a part in. If there is none, it makes one.
	Join(name string, content func() []byte) ([]byte, Leave, error)
}

// Stamp changes whenever its file or folder does. It is zero for one that is absent.
type Stamp struct{ Size, Changed int64 }

// FilesIn returns the Files of a records folder, or nil if that is "".
func FilesIn(recordsDir string) Files {
	if recordsDir == "" {
		return nil
	}
	return Local(recordsDir)
}

// Local is the Files of a records folder that this process can reach.
type Local string

// Path implements Files. It is not cleaned, as init names a records folder by a descriptor.
func (l Local) Path(name string) string { return string(l) + "/" + name }

// Stamp implements Files.
func (l Local) Stamp(name string) Stamp {
	info := hostfs.Lstat(l.Path(name))
	return Stamp{info.Size, info.Changed}
}

// List implements Files.
func (l Local) List(folder string) (names []string) {
	entries, _, _ := hostfs.List(l.Path(folder), 0)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Read implements Files.
func (l Local) Read(name string, from int64) ([]byte, error) {
	file, err := open(l.Path(name), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || size <= from {
		return nil, err
	}
	data := make([]byte, size-from)
	_, err = file.ReadAt(data, from)
	return data, err
}

// Append implements Files.
func (l Local) Append(name string, lines []byte) error {
	if folder := path.Dir(name); folder != "." {
		MakeFolder(l.Path(folder))
	}
	file, err := OpenLines(l.Path(name))
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	// The mode must not depend on the umask of the command that init serves.
	return errors.Join(err, file.Chmod(0o600), file.Close())
}

// Replace implements Files.
func (l Local) Replace(name string, lines []byte) error { return ReplaceLines(l.Path(name), lines) }

// Remove implements Files.
func (l Local) Remove(name string) error {
	if err := hostfs.Own(l.Path(name)).Remove(); !hostfs.IsAbsent(err) {
		return err
	}
	return nil
}
