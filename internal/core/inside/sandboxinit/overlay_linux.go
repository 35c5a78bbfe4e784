package sandboxinit

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// overlay returns the detached mount for an Overlay. A kernel or a disk may refuse one. The mount then shows the host's
// folder read-only, or else only the sandbox's own, as the plan says.
func (r *Root) overlay(m link.Mount, attributes uint64) (int, error) {
	tree, err := r.tryOverlay(m, attributes)
	switch {
	case err == nil:
		return tree, nil
	case m.Flags&link.OrReadOnly != 0:
		return cloneAt(unix.AT_FDCWD, m.Source, attributes|unix.MOUNT_ATTR_RDONLY)
	case m.Middle != "":
		return cloneAt(unix.AT_FDCWD, m.Middle, attributes)
	default:
		return cloneAt(r.fd, relative(m.Upper), attributes)
	}
}

func (r *Root) tryOverlay(m link.Mount, attributes uint64) (int, error) {
	folders := []string{m.Upper, m.Work, m.Middle, m.Source}
	if m.Middle == "" || m.Middle == m.Upper {
		folders = []string{m.Upper, m.Work, m.Source}
	}
	// The kernel takes paths, and would follow a link that another run has put in the home.
	var opened []string
	for _, dir := range folders {
		fd, err := r.openLayer(dir)
		if err != nil {
			return -1, err
		}
		defer unix.Close(fd)
		opened = append(opened, "/proc/self/fd/"+strconv.Itoa(fd))
	}
	return newFileSystem("overlay", attributes,
		"upperdir", opened[0], "workdir", opened[1], "lowerdir", strings.Join(opened[2:], ":"),
		"userxattr", "",
		// With these off, the host's folder may change between runs, and what it gains shows through.
		"index", "off", "xino", "off", "metacopy", "off",
		// Otherwise the end of each run would flush the whole disk.
		"volatile", "",
	)
}

// openLayer opens a folder of the host's, or makes one of the sandbox's own.
func (r *Root) openLayer(dir string) (int, error) {
	if !paths.Within(dir, link.OwnDir) {
		return OpenPath(unix.AT_FDCWD, dir, unix.O_DIRECTORY)
	}
	if _, err := r.makeDir(dir); err != nil {
		return -1, err
	}
	return OpenPath(r.fd, relative(dir), unix.O_DIRECTORY)
}
