package initproc

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Self returns the real path of the running binary.
func Self() string {
	self, _ := os.Executable()
	return hostfs.Resolve(self).Path
}

// Running returns a path that starts this very program, on Linux even if its file has been replaced.
func Running() string {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe"
	}
	name, _ := os.Executable()
	return name
}

// Identify notes what each bind must show. Another program mounts by paths, which
// another sandbox could swap a link into meanwhile, so init checks the result.
func Identify(plan *layout.Plan) error {
	for i := range plan.Walls.Mounts {
		m := &plan.Walls.Mounts[i]
		if m.Op != link.Bind || IsStandardDevice(*m) {
			continue
		}
		err := hostfs.At(m.Source, func(entry hostfs.Entry) error {
			info, err := entry.Stat()
			if m.Device, m.Inode = int64(info.Device), int64(info.Inode); err == nil && (info.Mode == 0 || info.Kind() == syscall.S_IFLNK) {
				return fs.ErrNotExist
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s has changed since it was planned for (%w); try again", m.Source, err)
		}
	}
	return nil
}

// IsHostDevice is true for a granted device that only the host has.
func IsHostDevice(m link.Mount) bool { return m.Flags&link.Device != 0 && !IsStandardDevice(m) }

// IsStandardDevice is true for what any container's /dev has.
func IsStandardDevice(m link.Mount) bool {
	name, isDevice := strings.CutPrefix(m.Path, "/dev/")
	return isDevice && slices.Contains([]string{"null", "zero", "full", "random", "urandom", "tty", "pts", "ptmx", "fd", "stdin", "stdout", "stderr"}, name)
}
