package emulate

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/feature/subreaper"
)

// processes stands in for a PID namespace: it lets a call name only init's descendants. The arguments of these calls
// are all in registers, where no thread can swap them, so the kernel can be left to perform them.
type processes struct {
	landlockConfinesSignals bool
	isEnding                atomic.Bool
}

func (p *processes) handlers() []notify.Handler {
	list := []notify.Handler{
		notify.UnlessStarting(unix.SYS_SETSID, p.newGroup),
		notify.UnlessStarting(unix.SYS_SETPGID, p.setpgid),
		onOwnProcess(unix.SYS_SETPRIORITY, 1),
		onOwnProcess(unix.SYS_IOPRIO_SET, 1),
		onOwnProcess(unix.SYS_SCHED_SETAFFINITY, 0),
		onOwnProcess(unix.SYS_SCHED_SETPARAM, 0),
		onOwnProcess(unix.SYS_SCHED_SETSCHEDULER, 0),
		onOwnProcess(unix.SYS_SCHED_SETATTR, 0),
	}
	if p.landlockConfinesSignals {
		return list
	}
	setOwner := seccomp.Handed{Call: unix.SYS_FCNTL, Arg: 1, Mask: notify.AllBits, Value: unix.F_SETOWN}
	return append(list,
		notify.Always(unix.SYS_KILL, func(a *notify.Args) error { return judgeSignal(a.Int(0)) }),
		notify.Handler{Handed: setOwner, Serve: func(a *notify.Args) error { return judgeSignal(a.Int(2)) }},
		onOwnProcess(unix.SYS_TKILL, 0),
		onOwnProcess(unix.SYS_TGKILL, 0),
		onOwnProcess(unix.SYS_RT_SIGQUEUEINFO, 0),
		onOwnProcess(unix.SYS_RT_TGSIGQUEUEINFO, 0))
}

// onOwnProcess is for a call that names a process in the argument of that index. The filter lets 0, the caller, by.
func onOwnProcess(number, index uint32) notify.Handler {
	return notify.Handler{
		Handed: seccomp.Handed{Call: number, Arg: index, Mask: notify.AllBits, Negate: true},
		Serve: func(a *notify.Args) error {
			if !isOwnProcess(a.Int(int(index))) {
				return unix.ESRCH
			}
			return notify.ErrContinue
		},
	}
}

// judgeSignal takes a target as kill does. One member of a group tells whose it is: a group lies within one session,
// and the sandbox shares no session with the host.
func judgeSignal(target int) error {
	isMember := func(pid int) bool {
		group, _ := unix.Getpgid(pid)
		return group == -target
	}
	switch {
	case target == -1 || target == -os.Getpid():
		return unix.EPERM
	case target == 0, target < 0 && slices.ContainsFunc(subreaper.Descendants(), isMember), isOwnProcess(target):
		return notify.ErrContinue
	}
	return unix.ESRCH
}

func (p *processes) setpgid(a *notify.Args) error {
	if a.Int(1) == os.Getpid() {
		return unix.EPERM // or a signal to the caller's own group would reach init
	}
	return p.newGroup(a)
}

// newGroup refuses a new group once the run is ending. Killing each group then misses no process, however fast it
// forks.
func (p *processes) newGroup(*notify.Args) error {
	if p.isEnding.Load() {
		return unix.EPERM
	}
	return notify.ErrContinue
}

// statFields returns the fields of /proc/TID/stat after the thread's name, which may hold any character.
func statFields(tid int) []string {
	data := notify.ReadProc(tid, "stat")
	return strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
}

// isOwnProcess reports whether a process or a thread descends from init. It is false for init itself.
func isOwnProcess(pid int) bool {
	const tries, deepest, gone = 3, 1 << 16, -1
	for range tries {
		ancestor := pid
		for depth := 0; ancestor > 1 && depth < deepest; depth++ {
			fields := statFields(ancestor)
			ancestor = gone
			if len(fields) > 1 {
				ancestor, _ = strconv.Atoi(fields[1])
			}
			if ancestor == os.Getpid() {
				return true
			}
		}
		// If an ancestor ended on the way, its children have a new parent, and it is worth another try.
		if ancestor != gone {
			break
		}
	}
	return false
}
