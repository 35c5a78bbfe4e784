package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"
)

const newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// Values for personality(2).
const (
	personaLinux       = 0
	personaNoRandomize = 0x0040000
	personaQuery       = 0xffffffff
)

// Base returns the rules that hold for every process in a sandbox.
func Base() Filter {
	return Filter{slices.Concat(commonCalls, archCalls), []rule{
		// A new user namespace would bring back every capability.
		refuse(unix.SYS_CLONE, unix.EPERM, hasAny(0, newNamespaces)),
		refuse(unix.SYS_UNSHARE, unix.EPERM, hasAny(0, newNamespaces|unix.CLONE_NEWTIME)),
		// These type into a terminal, or load kernel code for it.
		refuse(unix.SYS_IOCTL, unix.EPERM, is(1, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD)),
		// Other families are kernel attack surface, and vsock ignores network namespaces.
		refuse(unix.SYS_SOCKET, unix.EAFNOSUPPORT,
			isNot(0, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)),
		refuse(unix.SYS_SOCKET, unix.EPROTONOSUPPORT,
			is(0, unix.AF_NETLINK), isNot(2, unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG)),
		refuse(unix.SYS_SOCKETPAIR, unix.EAFNOSUPPORT, isNot(0, unix.AF_UNIX)),
		// Debuggers switch off address randomisation; no other persona is needed.
		refuse(unix.SYS_PERSONALITY, unix.EPERM, isNot(0, personaLinux, personaNoRandomize, personaQuery)),
	}}
}

// Init returns the rules for an init whose threads cannot all drop their capabilities.
func Init() Filter {
	f := Base()
	f.allowed = append(f.allowed, unix.SYS_PIDFD_GETFD)
	return f
}

// Options say which other mechanisms need the filter's help.
type Options struct {
	// PinnedCores and WatchedMemory are for the limits that init enforces without a cgroup.
	PinnedCores, WatchedMemory bool
	// StaysDumpable is for a guard that could not read the memory of a process that is not dumpable.
	StaysDumpable bool
	// OnHost is for a sandbox with no namespaces. ConfinesSignals says that Landlock keeps signals inside it.
	OnHost, ConfinesSignals bool
	// GuardsWrites is set if Guarded includes the calls on files.
	GuardsWrites bool
	Guarded      []Handed
}

// Handed is a call that goes to the guard: always, or if Mask is set, when those
// bits of an argument equal Value or, with Negate, do not.
type Handed struct {
	Call, Arg, Mask, Value uint32
	Negate                 bool
	// OnlyUnix also asks for AF_UNIX as the first argument.
	OnlyUnix bool
}

// subvolumeRequests are the ioctls that make and delete subvolumes by name. Landlock does not see them.
var subvolumeRequests = []uint32{
	0x50009401, 0x5000940e, 0x5000940f, 0x50009417, 0x50009418, 0x5000943f, // btrfs
	0x4020bc10, 0x4020bc11, // bcachefs
}

func writeGuardRules() []rule {
	return []rule{
		refuse(unix.SYS_IOCTL, unix.EPERM, is(1, subvolumeRequests...)),
		// The guard would not be bound by a ruleset of the command's own, and would perform what that forbids.
		refuse(unix.SYS_LANDLOCK_CREATE_RULESET, unix.ENOSYS),
		refuse(unix.SYS_LANDLOCK_ADD_RULE, unix.ENOSYS),
		refuse(unix.SYS_LANDLOCK_RESTRICT_SELF, unix.ENOSYS),
	}
}

func guardRules(handed []Handed) (rules []rule) {
	for _, h := range handed {
		r := rule{call: h.Call, action: unix.SECCOMP_RET_USER_NOTIF}
		if h.Mask != 0 {
			r.when = []condition{{arg: h.Arg, mask: h.Mask, oneOf: []uint32{h.Value}, negate: h.Negate}}
		}
		if h.OnlyUnix {
			r.when = append(r.when, is(0, unix.AF_UNIX))
		}
		rules = append(rules, r)
	}
	return rules
}

// Command returns the rules for the command.
func Command(options Options) Filter {
	f := Base()
	// The kernel lets a process set the limits of any other that has its user ID, and so init's, through any of init's
	// threads. The new limit is a pointer, so both its halves must be tested.
	highHalfSet := condition{arg: 2, high: true, oneOf: []uint32{0}, negate: true}
	f.rules = append(f.rules,
		refuse(unix.SYS_PRLIMIT64, unix.EPERM, isNot(0, 0), isNot(2, 0)),
		refuse(unix.SYS_PRLIMIT64, unix.EPERM, isNot(0, 0), highHalfSet))
	f.rules = append(f.rules, privilegeRules(options)...)
	if options.PinnedCores {
		// Success with no effect: some runtimes abort if they cannot place a thread.
		f.rules = append(f.rules, ignore(unix.SYS_SCHED_SETAFFINITY))
	}
	if options.StaysDumpable {
		f.rules = append(f.rules, ignore(unix.SYS_PRCTL, is(0, unix.PR_SET_DUMPABLE), is(1, 0)))
	}
	if options.WatchedMemory {
		// The watchdog cannot see a memfd's pages. Programs fall back on /dev/shm, which it can.
		f.rules = append(f.rules, refuse(unix.SYS_MEMFD_CREATE, unix.ENOSYS))
	}
	if options.OnHost {
		f.rules = append(f.rules, noNamespaceRules(options.ConfinesSignals)...)
	}
	if options.GuardsWrites {
		f.rules = append(f.rules, writeGuardRules()...)
	}
	f.rules = append(f.rules, guardRules(options.Guarded)...)
	f.leaveNamespacesTo(options.Guarded)
	return f
}
