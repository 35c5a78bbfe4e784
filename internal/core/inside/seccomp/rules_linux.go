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
	return Filter{slices.Concat(commonCalls, archCalls), []refusal{
		// A new user namespace would bring back every capability.
		{unix.SYS_CLONE, unix.EPERM, []condition{hasAny(0, newNamespaces)}},
		{unix.SYS_UNSHARE, unix.EPERM, []condition{hasAny(0, newNamespaces|unix.CLONE_NEWTIME)}},
		// These type into a terminal, or load kernel code for it.
		{unix.SYS_IOCTL, unix.EPERM, []condition{is(1, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD)}},
		// Other families are kernel attack surface, and vsock ignores network namespaces.
		{unix.SYS_SOCKET, unix.EAFNOSUPPORT, []condition{isNot(0, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)}},
		{unix.SYS_SOCKET, unix.EPROTONOSUPPORT, []condition{is(0, unix.AF_NETLINK), isNot(2, unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG)}},
		{unix.SYS_SOCKETPAIR, unix.EAFNOSUPPORT, []condition{isNot(0, unix.AF_UNIX)}},
		// Debuggers switch off address randomisation; no other persona is needed.
		{unix.SYS_PERSONALITY, unix.EPERM, []condition{isNot(0, personaLinux, personaNoRandomize, personaQuery)}},
	}}
}

// Init returns the rules for an init whose threads cannot all drop their capabilities.
func Init() Filter {
	f := Base()
	f.allowed = append(f.allowed, unix.SYS_PIDFD_GETFD)
	return f
}

// Options name what needs the filter's help.
type Options struct {
	PinnedCores, WatchedMemory bool
	// StaysDumpable is for a guard that could not otherwise read the command's calls.
	StaysDumpable bool
	// OnHost is for a sandbox with no namespaces. ConfinesSignals says that Landlock keeps those inside it.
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

// These make and delete subvolumes, by name and out of Landlock's sight.
var subvolumeRequests = []uint32{
	0x50009401, 0x5000940e, 0x5000940f, 0x50009417, 0x50009418, 0x5000943f, // btrfs
	0x4020bc10, 0x4020bc11, // bcachefs
}

func writeGuardRules() []refusal {
	return []refusal{
		{unix.SYS_IOCTL, unix.EPERM, []condition{is(1, subvolumeRequests...)}},
		// The guard would perform what the command's own rules forbid.
		{call: unix.SYS_LANDLOCK_CREATE_RULESET, errno: unix.ENOSYS},
		{call: unix.SYS_LANDLOCK_ADD_RULE, errno: unix.ENOSYS},
		{call: unix.SYS_LANDLOCK_RESTRICT_SELF, errno: unix.ENOSYS},
	}
}

func guardRules(handed []Handed) (rules []refusal) {
	for _, h := range handed {
		rule := refusal{call: h.Call, errno: toGuard}
		if h.Mask != 0 {
			rule.when = []condition{{arg: h.Arg, mask: h.Mask, oneOf: []uint32{h.Value}, negate: h.Negate}}
		}
		if h.OnlyUnix {
			rule.when = append(rule.when, is(0, unix.AF_UNIX))
		}
		rules = append(rules, rule)
	}
	return rules
}

// Command returns the rules for the command.
func Command(options Options) Filter {
	f := Base()
	// The kernel lets a process set the limits of any other with its user ID,
	// and so of init, through any of init's threads.
	f.refusals = append(f.refusals,
		refusal{unix.SYS_PRLIMIT64, unix.EPERM, []condition{isNot(0, 0), isNot(2, 0)}},
		refusal{unix.SYS_PRLIMIT64, unix.EPERM, []condition{isNot(0, 0), {arg: 2, high: true, oneOf: []uint32{0}, negate: true}}})
	if options.PinnedCores {
		// Success with no effect: some runtimes abort if they cannot place a thread.
		f.refusals = append(f.refusals, refusal{call: unix.SYS_SCHED_SETAFFINITY})
	}
	if options.StaysDumpable {
		f.refusals = append(f.refusals, refusal{call: unix.SYS_PRCTL, when: []condition{is(0, unix.PR_SET_DUMPABLE), is(1, 0)}})
	}
	if options.WatchedMemory {
		// The watchdog cannot see a memfd's pages. Programs fall back on /dev/shm, which it can.
		f.refusals = append(f.refusals, refusal{call: unix.SYS_MEMFD_CREATE, errno: unix.ENOSYS})
	}
	if options.OnHost {
		f.refusals = append(f.refusals, hostRules(options.ConfinesSignals)...)
	}
	if options.GuardsWrites {
		f.refusals = append(f.refusals, writeGuardRules()...)
	}
	f.refusals = append(f.refusals, guardRules(options.Guarded)...)
	return f
}
