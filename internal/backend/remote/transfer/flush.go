package transfer

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// flush makes the steps reach the disk. Only then may the intent be removed, which could redo them.
func (a *applier) flush(steps []step) {
	recordsDir := a.run.RecordsDir
	// Past this many, one call for a whole file system is quicker, whatever else waits to be written there.
	const few = 64
	names, devices := map[string]bool{}, map[uint64]bool{}
	for _, s := range steps {
		names[parent(s.path)] = true
		if len(steps) <= few && kindOf(s.to.mode) == unix.S_IFREG {
			names[s.path] = true
		}
	}
	if len(a.stays) > 0 { // something may be in quarantine
		names[recordsDir] = true
	}
	for name := range names {
		info := hostfs.Lstat(name)
		if devices[info.Device] || (info.Kind() != unix.S_IFREG && info.Kind() != unix.S_IFDIR) {
			continue
		}
		fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		if len(steps) <= few && name != recordsDir {
			_ = unix.Fsync(fd)
		} else {
			devices[info.Device] = syncFileSystem(fd) == nil
		}
		_ = unix.Close(fd)
	}
}
