package guard

import (
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Place is where a caller's path leads.
type Place struct {
	// Entry is the open folder and the name in it. It has no Name if the path does not end in a name of a folder's,
	// as "." and /proc/self/fd/3 do not. Dir is then the file itself.
	hostfs.Entry
	// Path is the real path, with no link in it. It is set, as far as it is known, even after an error.
	Path string
	// Info is the file's status when the path was resolved.
	Info hostfs.Info

	hasSlash bool     // the caller's path ended in a slash
	links    []string // the links that were followed
	isDirect bool     // the caller's path had no link and no ".." in it
	// isDisplaced means that the file is not the private one that its path suggests.
	isDisplaced bool
}

// Exists reports whether a file is there.
func (p *Place) Exists() bool { return p.Info.Mode != 0 }

// IsDir reports whether a folder is there.
func (p *Place) IsDir() bool { return p.Info.Kind() == unix.S_IFDIR }

// spelled returns Name with the caller's final slash, which the kernel is left to make sense of.
func (p *Place) spelled() string {
	if p.hasSlash {
		return p.Name + "/"
	}
	return p.Name
}

// DescriptorPath returns a path that leads to the file that one of init's descriptors is open on.
func DescriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// inode identifies a file.
type inode struct{ device, number uint64 }

func inodeOf(info hostfs.Info) inode { return inode{info.Device, info.Inode} }

// fstat returns the status of an open file.
func fstat(fd int) (hostfs.Info, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return hostfs.InfoOf(&stat), err
}

func inodesOf(fds []int) (inodes []inode) {
	for _, fd := range fds {
		if info, err := fstat(fd); err == nil {
			inodes = append(inodes, inodeOf(info))
		}
	}
	return inodes
}

// placeNamed returns a place that is not open, for notes and reports.
func placeNamed(name string) *Place {
	return &Place{Entry: hostfs.Entry{Dir: -1, Name: path.Base(name)}, Path: name}
}
