package hostfs

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"
)

// LinksIn returns the names in a folder that may be symbolic links, among its first few thousand. It is on the start
// path, so it reads the kernel's entries directly, and allocates nothing for other names.
func LinksIn(dir string) (names []string) {
	const mostReads = 32
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var layout unix.Dirent
	var buffer [8 << 10]byte
	for range mostReads {
		size, err := unix.ReadDirent(fd, buffer[:])
		if err != nil || size == 0 {
			break
		}
		for rest := buffer[:size]; len(rest) > 0; {
			length := *(*uint16)(unsafe.Pointer(&rest[unsafe.Offsetof(layout.Reclen)]))
			name, _, _ := bytes.Cut(rest[unsafe.Offsetof(layout.Name):length], []byte{0})
			kind := rest[unsafe.Offsetof(layout.Type)]
			if (kind == unix.DT_LNK || kind == unix.DT_UNKNOWN) && string(name) != "." && string(name) != ".." {
				names = append(names, string(name))
			}
			rest = rest[length:]
		}
	}
	return names
}
