package held

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// File is one version of a path: a regular file, a symbolic link, or nothing.
type File struct {
	// Mode has the kind (an S_IF value) and the permissions. It is 0 if the path is absent.
	Mode uint32
	// Data is the content, or the link's target.
	Data []byte
}

// ReadFile reads what is at an entry, and follows no link. An absent path is no error.
func ReadFile(entry hostfs.Entry) (File, error) {
	info, err := entry.Stat()
	switch {
	case err != nil || info.Mode == 0:
		return File{}, err
	case info.Kind() == unix.S_IFLNK:
		target, err := entry.Readlink()
		return File{info.Mode, []byte(target)}, err
	}
	data, err := entry.Read(MaxFile)
	return File{info.Mode, data}, err
}

// ReadPath is ReadFile for a real path.
func ReadPath(name string) (file File, err error) {
	err = hostfs.With(name, false, func(entry hostfs.Entry) (err error) {
		file, err = ReadFile(entry)
		return err
	})
	if hostfs.IsCutOff(err) {
		return File{}, nil
	}
	return file, err
}

// Exists is false for the version of a path that is absent.
func (f File) Exists() bool { return f.Mode != 0 }

// IsLink reports whether it is a symbolic link.
func (f File) IsLink() bool { return f.Mode&unix.S_IFMT == unix.S_IFLNK }

// GitMode returns the mode that git would record: all that tells two versions with the same Data apart.
func (f File) GitMode() uint32 {
	switch {
	case !f.Exists():
		return 0
	case f.IsLink():
		return gitrepo.ModeLink
	case f.Mode&0o111 != 0:
		return gitrepo.ModeProgram
	}
	return gitrepo.ModeFile
}

// Equal reports whether git would take two files for the same.
func (f File) Equal(other File) bool {
	return f.GitMode() == other.GitMode() && bytes.Equal(f.Data, other.Data)
}

// Digest is the same for files that are Equal. It is "" for an absent one.
func (f File) Digest() string {
	if !f.Exists() {
		return ""
	}
	return fmt.Sprintf("%o:%x", f.GitMode(), sha256.Sum256(f.Data))
}
