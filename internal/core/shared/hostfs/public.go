package hostfs

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NotPublic returns the files and folders in dir that other users may not
// read. It is on the start path for root, so it reads the kernel's entries
// directly, which takes half the time of Walk.
func NotPublic(dir string) []string {
	s := publicSearch{buffer: make([]byte, 16<<10)}
	s.folder(unix.AT_FDCWD, dir, dir)
	return s.found
}

type publicSearch struct {
	buffer []byte
	found  []string
}

func (s *publicSearch) folder(parent int, name, full string) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	for _, child := range s.namesButLinks(fd) {
		var stat unix.Stat_t
		switch err := unix.Fstatat(fd, child, &stat, unix.AT_SYMLINK_NOFOLLOW); {
		case err != nil:
		case stat.Mode&unix.S_IROTH == 0:
			s.found = append(s.found, full+"/"+child)
		case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
			s.folder(fd, child, full+"/"+child)
		}
	}
}

func (s *publicSearch) namesButLinks(fd int) (names []string) {
	var layout unix.Dirent
	for {
		size, err := unix.ReadDirent(fd, s.buffer)
		if err != nil || size == 0 {
			return names
		}
		for rest := s.buffer[:size]; len(rest) > 0; {
			length := *(*uint16)(unsafe.Pointer(&rest[unsafe.Offsetof(layout.Reclen)]))
			name, _, _ := bytes.Cut(rest[unsafe.Offsetof(layout.Name):length], []byte{0})
			if rest[unsafe.Offsetof(layout.Type)] != unix.DT_LNK && string(name) != "." && string(name) != ".." {
				names = append(names, string(name))
			}
			rest = rest[length:]
		}
	}
}
