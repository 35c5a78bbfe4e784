package remask

import (
	"cmp"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// fixed is the cover of a sandbox whose masks cannot be changed. Only the content of their copies can.
type fixed struct {
	planned map[string]string
	// inodes has the file that each mask was mounted on. It is nil if masks go by path.
	inodes map[string]uint64
}

func (f *fixed) maskAt(name string) (string, error) {
	info, err := regularFile(name)
	if err != nil {
		return "", err
	}
	if file, found := f.planned[name]; found && (f.inodes == nil || f.inodes[name] == info.Inode) {
		return path.Base(cmp.Or(file, emptyMask)), nil
	}
	for was, inode := range f.inodes {
		// A mask moves with its folder.
		if inode == info.Inode && path.Base(was) == path.Base(name) && hostfs.Lstat(path.Dir(was)).Mode == 0 {
			return path.Base(cmp.Or(f.planned[was], emptyMask)), nil
		}
	}
	return "", nil
}

func (*fixed) put(string, string) error { return errOutOfReach }

func (*fixed) remove(string) error { return errOutOfReach }

// regularFile fails with fs.ErrNotExist if a real path leads to anything else.
func regularFile(name string) (hostfs.Info, error) {
	info, err := hostfs.Peek(name)
	if err == nil && info.Kind() != unix.S_IFREG {
		err = fs.ErrNotExist
	}
	return info, err
}
