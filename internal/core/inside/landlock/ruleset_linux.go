package landlock

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Rights is a set of Landlock's rights on files.
type Rights uint64

// The sets of rights that Cordon grants.
const (
	Read Rights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR

	WriteFile   Rights = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	WriteDevice Rights = WriteFile | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	// WriteTree leaves out RESOLVE_UNIX, so the command can connect only to its own sockets and to those in the policy.
	WriteTree Rights = WriteFile | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
)

// rightsSince lists the rights on files by the ABI version that brought them.
var rightsSince = [...]Rights{
	1:                            unix.LANDLOCK_ACCESS_FS_REFER - 1,
	2:                            unix.LANDLOCK_ACCESS_FS_REFER,
	kernel.LandlockTruncateSince: unix.LANDLOCK_ACCESS_FS_TRUNCATE,
	5:                            unix.LANDLOCK_ACCESS_FS_IOCTL_DEV,
	kernel.LandlockSocketsSince:  unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX,
}

// RightsFor returns what a mount needs beyond reading, which a rule on the root gives.
func RightsFor(flags link.Flags) (rights Rights) {
	switch {
	case flags&link.Device != 0:
		rights = WriteDevice
	case flags&link.Writable != 0:
		rights = WriteTree
	}
	if flags&link.IsFile != 0 {
		rights &= WriteDevice
	}
	return rights
}

// Ruleset is a ruleset that is being filled. The zero value stands for no Landlock at all, and ignores rules.
type Ruleset struct {
	fd      int
	handled Rights
}

// Options say how a ruleset differs from the usual one.
type Options struct {
	// Unhandled are rights that the ruleset leaves unrestricted.
	Unhandled Rights
	// RefusesTCP refuses every TCP bind and connect, if the kernel can.
	RefusesTCP bool
}

// New returns a ruleset that refuses every right on files that this kernel knows, until Allow grants it. Where the
// kernel can, it also keeps signals and abstract sockets inside the domain.
func New(options Options) (Ruleset, error) {
	abi := kernel.LandlockABI()
	var handled Rights
	for _, rights := range rightsSince[:min(abi+1, len(rightsSince))] {
		handled |= rights &^ options.Unhandled
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: uint64(handled)}
	if options.RefusesTCP && abi >= kernel.LandlockNetworkSince {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if abi >= kernel.LandlockScopesSince {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	const create = unix.SYS_LANDLOCK_CREATE_RULESET
	fd, _, errno := unix.RawSyscall(create, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return Ruleset{}, fmt.Errorf("starting Landlock: %w", errno)
	}
	return Ruleset{int(fd), handled}, nil
}

// Exists is false for the zero value.
func (r Ruleset) Exists() bool { return r != Ruleset{} }

// FD returns the descriptor to pass to landlock_restrict_self.
func (r Ruleset) FD() int { return r.fd }

// Allow grants rights on the file that fd refers to, and on all beneath it.
func (r Ruleset) Allow(fd int, rights Rights) error {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: uint64(rights & r.handled), Parent_fd: int32(fd)}
	if rule.Allowed_access == 0 {
		return nil
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_LANDLOCK_ADD_RULE,
		uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("adding a Landlock rule: %w", errno)
	}
	return nil
}

// AllowReopening makes paths such as /dev/stderr work, with no more access than the descriptor already has. Pipes and
// sockets take no rule, and need none.
func (r Ruleset) AllowReopening(fd int) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_PATH != 0 {
		return
	}
	var rights Rights
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		rights |= unix.LANDLOCK_ACCESS_FS_READ_FILE
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		rights |= WriteFile
	}
	_ = r.Allow(fd, rights)
}
