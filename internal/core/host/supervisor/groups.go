package supervisor

import (
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// setGroup gives a file another of the user's groups, which the sandbox's user namespace does not map. The guard has
// judged the change. With no name, setGroup only checks the group.
func (s *Sandbox) setGroup(name string, number []byte) error {
	group, err := strconv.Atoi(string(number))
	groups, _ := os.Getgroups()
	switch {
	case err != nil || !slices.Contains(groups, group): // the kernel would let root set any
		return errNotAllowed
	case name == "":
		return nil
	case !s.isGuardedPath(name):
		return errNotAllowed
	}
	return hostfs.With(name, false, func(entry hostfs.Entry) error {
		return unix.Fchownat(entry.Dir, entry.Name, -1, group, unix.AT_SYMLINK_NOFOLLOW)
	})
}
