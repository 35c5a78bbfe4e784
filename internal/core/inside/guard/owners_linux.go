package guard

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/protect"
)

// The sandbox's user namespace maps one user and one group. The kernel answers EINVAL to a chown that names any other,
// where outside the answer is EPERM, or success for another of the user's groups.

// sameID leaves a user or a group as it is.
const sameID = -1

func (t *attributes) chown(file fileArg, user, group int) error {
	if user != sameID && user != os.Geteuid() {
		return t.refuseChown(file)
	}
	return t.alter(file, alteration{
		change: Adjust,
		check: func(p *Place) error {
			if group == sameID || group == os.Getegid() {
				return t.judge.check(p, protect.Write{Act: protect.SetTimes}) // as harmless; tar and cp -p do it
			}
			return t.judge.checkModify(p)
		},
		onOpenFile: func(fd int) error { return t.retryUnmapped(unix.Fchown(fd, user, group), fd, group) },
		onObject: func(fd int) error {
			return t.retryUnmapped(unix.Fchownat(fd, "", user, group, unix.AT_EMPTY_PATH), fd, group)
		},
	})
}

// refuseChown returns EPERM, unless the file cannot be found. It is no block, as the call fails outside too.
func (t *attributes) refuseChown(file fileArg) error {
	refuse := func(int) error { return unix.EPERM }
	err := t.alter(file, alteration{
		change: Adjust, check: func(*Place) error { return unix.EPERM }, onOpenFile: refuse, onObject: refuse,
	})
	return cmp.Or[error](err, unix.EPERM)
}

// retryUnmapped takes the result of a chown. If the group is not mapped, it has the supervisor set it.
func (t *attributes) retryUnmapped(result error, fd, group int) error {
	if !errors.Is(result, unix.EINVAL) {
		return result
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	switch {
	case int(stat.Uid) != os.Geteuid():
		return unix.EPERM
	case int(stat.Gid) == group:
		return nil // the caller has passed back the nogroup that stat gave it
	case !hasOtherGroups():
		return unix.EPERM
	}
	p, err := t.resolver.resolveDescriptor(fd)
	if err != nil {
		return err
	}
	name := "" // the sandbox's own files keep their group, as no other user can reach them
	if t.areas.isGuarded(p) {
		name = p.Path
	}
	if t.supervisor.SetGroup(name, group) != nil {
		return unix.EPERM
	}
	return nil
}

func hasOtherGroups() bool {
	groups, _ := os.Getgroups()
	for _, group := range groups {
		if group != os.Getegid() {
			return true
		}
	}
	return false
}
