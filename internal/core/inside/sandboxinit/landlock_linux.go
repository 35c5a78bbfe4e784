package sandboxinit

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// landlock is a ruleset being filled. It repeats the mounts' limits, and adds
// what mounts cannot do: it follows descriptors that lead out of the tree, and
// refuses FIFOs and sockets on read-only mounts.
type landlock struct {
	fd      int
	handled uint64
}

const (
	readRights      = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	fileWriteRights = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	// No folder gets RESOLVE_UNIX, so only the command's own sockets and the named ones connect.
	treeWriteRights = fileWriteRights | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
)

// rightsSince lists the file rights by the Landlock ABI that brought them.
var rightsSince = [...]uint64{
	1: unix.LANDLOCK_ACCESS_FS_REFER - 1,
	2: unix.LANDLOCK_ACCESS_FS_REFER,
	3: unix.LANDLOCK_ACCESS_FS_TRUNCATE,
	5: unix.LANDLOCK_ACCESS_FS_IOCTL_DEV,
	9: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX,
}

const (
	networkSince = 4
	scopesSince  = 6
	socketsSince = 9
)

// LandlockABI is kernel.LandlockABI.
func LandlockABI() int { return kernel.LandlockABI() }

// ConfinesSockets reports whether the kernel itself keeps the host's Unix sockets out of reach.
func ConfinesSockets() bool { return LandlockABI() >= socketsSince }

// newLandlock handles all file rights but some, and where the kernel has them, some on TCP.
func newLandlock(unhandled, network uint64) (*landlock, error) {
	abi := LandlockABI()
	var attr unix.LandlockRulesetAttr
	for _, rights := range rightsSince[:min(abi+1, len(rightsSince))] {
		attr.Handled_access_fs |= rights &^ unhandled
	}
	if abi >= networkSince {
		attr.Handled_access_net = network
	}
	if abi >= scopesSince {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	fd, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, fmt.Errorf("starting Landlock: %w", errno)
	}
	return &landlock{int(fd), attr.Handled_access_fs}, nil
}

// rightsFor returns what a mount needs beyond reading, which the root's rule gives.
func rightsFor(flags link.Flags) (rights uint64) {
	if flags&link.Device != 0 {
		rights = fileWriteRights | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	} else if flags&link.Writable != 0 {
		rights = treeWriteRights
	}
	if flags&link.IsFile != 0 {
		rights &= fileWriteRights | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	return rights
}

func (l *landlock) allow(fd int, rights uint64) error {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights & l.handled, Parent_fd: int32(fd)}
	if rule.Allowed_access == 0 {
		return nil
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(l.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("adding a Landlock rule: %w", errno)
	}
	return nil
}

// allowReopening makes /dev/stderr and its kin work, with no more access than
// the descriptor has. Pipes and sockets take no rule and need none.
func (l *landlock) allowReopening(fd int) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_PATH != 0 {
		return
	}
	var rights uint64
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		rights |= unix.LANDLOCK_ACCESS_FS_READ_FILE
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		rights |= fileWriteRights
	}
	_ = l.allow(fd, rights)
}
