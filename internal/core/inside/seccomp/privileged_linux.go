package seccomp

import (
	"os"

	"golang.org/x/sys/unix"
)

// The rules here forbid nothing more. They give a call the error that an ordinary user gets outside, since programs
// and their tests carry on after EPERM, and stop at any other.

// privilegedCalls are not on the allowlist, and would fail with ENOSYS.
var privilegedCalls = []uint32{
	unix.SYS_SETHOSTNAME, unix.SYS_SETDOMAINNAME, unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME, unix.SYS_CHROOT,
	unix.SYS_PIVOT_ROOT, unix.SYS_UMOUNT2, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_REBOOT, unix.SYS_ACCT,
	unix.SYS_SYSLOG, unix.SYS_VHANGUP,
}

// sameID leaves a user or a group as it is.
const sameID = ^uint32(0)

// refuseOtherID refuses a call if one of those arguments is an ID other than own. In a user namespace that does not map
// the ID, the kernel would answer EINVAL.
func refuseOtherID(call uint32, own int, args ...uint32) (rules []rule) {
	for _, arg := range args {
		rules = append(rules, refuse(call, unix.EPERM, isNot(arg, sameID, uint32(own))))
	}
	return rules
}

func privilegeRules(options Options) (rules []rule) {
	for _, call := range privilegedCalls {
		rules = append(rules, refuse(call, unix.EPERM))
	}
	if options.OnHost {
		return rules
	}
	user, group := os.Geteuid(), os.Getegid()
	rules = append(rules, refuseOtherID(unix.SYS_SETUID, user, 0)...)
	rules = append(rules, refuseOtherID(unix.SYS_SETREUID, user, 0, 1)...)
	rules = append(rules, refuseOtherID(unix.SYS_SETRESUID, user, 0, 1, 2)...)
	rules = append(rules, refuseOtherID(unix.SYS_SETGID, group, 0)...)
	rules = append(rules, refuseOtherID(unix.SYS_SETREGID, group, 0, 1)...)
	rules = append(rules, refuseOtherID(unix.SYS_SETRESGID, group, 0, 1, 2)...)
	// The user's other groups all show as nogroup, and so does root's. rsync would take the user for a member of each
	// file's group, and fail to give it to the copy. So the list is empty.
	rules = append(rules, ignore(unix.SYS_GETGROUPS))
	if options.GuardsWrites {
		return rules // the guard serves chown
	}
	rules = append(rules, refuseOtherID(unix.SYS_FCHOWNAT, user, 2)...)
	rules = append(rules, refuseOtherID(unix.SYS_FCHOWNAT, group, 3)...)
	for _, call := range plainChowns {
		rules = append(rules, refuseOtherID(call, user, 1)...)
		rules = append(rules, refuseOtherID(call, group, 2)...)
	}
	return rules
}
