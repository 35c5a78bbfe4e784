package landlockinit

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/landlock"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Ruleset returns the ruleset for init's own domain. The host applies it as it starts init. records is the workspace's
// folder of records, or "".
func Ruleset(mounts []link.Mount, records string) (fd int, err error) {
	ruleset, err := landlock.New(landlock.Options{Unhandled: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX})
	if err != nil {
		return -1, err
	}
	for _, m := range mounts {
		if m.Op == link.Bind && m.Source == m.Path && m.Flags&link.Socket == 0 {
			err = errors.Join(err, allowPath(ruleset, m.Path, landlock.Read|landlock.RightsFor(m.Flags)))
		}
	}
	origins := journal.OriginsDir(records)
	journal.MakeFolder(origins) // a rule needs a folder that exists
	for name, rights := range map[string]landlock.Rights{
		"/proc":          landlock.Read | landlock.WriteFile,
		"/proc/self/exe": landlock.Read,
		"/dev/pts":       landlock.Read | landlock.WriteDevice,
		"/dev/ptmx":      landlock.Read | landlock.WriteDevice,
		origins:          landlock.Read | landlock.WriteTree,
		records:          landlock.Read | landlock.WriteTree,
	} {
		if place, openErr := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0); openErr == nil {
			err = errors.Join(err, allowFile(ruleset, place, rights), unix.Close(place))
		}
	}
	if err != nil {
		_ = unix.Close(ruleset.FD())
	}
	return ruleset.FD(), err
}

// allowPath follows no link. It skips a path that does not exist, such as a device that a container lacks.
func allowPath(ruleset landlock.Ruleset, name string, rights landlock.Rights) error {
	fd, err := sandboxinit.OpenPath(unix.AT_FDCWD, name, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return &os.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	return allowFile(ruleset, fd, rights)
}

// allowFile leaves out the rights that only a folder can have, unless fd is a folder.
func allowFile(ruleset landlock.Ruleset, fd int, rights landlock.Rights) error {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | landlock.WriteDevice
	}
	return ruleset.Allow(fd, rights)
}
