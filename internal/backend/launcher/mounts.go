package launcher

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Identify notes in the plan which file each bind mount must show. Another program mounts by path, and another sandbox
// could swap a link into that path meanwhile, so init checks the result.
func Identify(plan *layout.Plan) error {
	for i := range plan.Walls.Mounts {
		m := &plan.Walls.Mounts[i]
		if m.Op != link.Bind || IsStandardDevice(*m) {
			continue
		}
		err := hostfs.At(m.Source, func(entry hostfs.Entry) error {
			info, err := entry.Stat()
			m.Device, m.Inode = int64(info.Device), int64(info.Inode)
			if err == nil && (info.Mode == 0 || info.Kind() == syscall.S_IFLNK) {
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

// IsHostDevice reports whether a mount is a granted device that only the host has.
func IsHostDevice(m link.Mount) bool { return m.Flags&link.Device != 0 && !IsStandardDevice(m) }

var standardDevices = []string{
	"null", "zero", "full", "random", "urandom", "tty", "pts", "ptmx", "fd", "stdin", "stdout", "stderr",
}

// IsStandardDevice reports whether a mount is something that the /dev of any container has.
func IsStandardDevice(m link.Mount) bool {
	name, isDevice := strings.CutPrefix(m.Path, "/dev/")
	return isDevice && slices.Contains(standardDevices, name)
}
