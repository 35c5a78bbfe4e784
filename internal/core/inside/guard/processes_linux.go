package guard

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// With no PID namespace, the guard keeps calls that name a process to init's descendants.
// Their arguments are all in registers, so the kernel can be left to perform them.

func processCalls(confinesSignals bool) []call {
	onProcess := func(number, arg uint32) call {
		return call{seccomp.Handed{Call: number, Arg: arg, Mask: ^uint32(0), Negate: true}, func(_ *Guard, a *arguments) error { return ifOwn(isOwnProcess(a.fd(int(arg)))) }}
	}
	list := []call{
		unlessOwn(unix.SYS_SETSID, (*Guard).regroup), unlessOwn(unix.SYS_SETPGID, func(g *Guard, a *arguments) error {
			if a.fd(1) == os.Getpid() {
				return unix.EPERM // or a signal to its own group would reach init
			}
			return g.regroup(a)
		}),
		onProcess(unix.SYS_SETPRIORITY, 1), onProcess(unix.SYS_IOPRIO_SET, 1), onProcess(unix.SYS_SCHED_SETAFFINITY, 0),
		onProcess(unix.SYS_SCHED_SETPARAM, 0), onProcess(unix.SYS_SCHED_SETSCHEDULER, 0), onProcess(unix.SYS_SCHED_SETATTR, 0),
	}
	if confinesSignals {
		return list
	}
	return append(list,
		always(unix.SYS_KILL, func(_ *Guard, a *arguments) error { return maySignal(a.fd(0)) }),
		call{seccomp.Handed{Call: unix.SYS_FCNTL, Arg: 1, Mask: ^uint32(0), Value: unix.F_SETOWN}, func(_ *Guard, a *arguments) error { return maySignal(a.fd(2)) }},
		onProcess(unix.SYS_TKILL, 0), onProcess(unix.SYS_TGKILL, 0), onProcess(unix.SYS_RT_SIGQUEUEINFO, 0), onProcess(unix.SYS_RT_TGSIGQUEUEINFO, 0))
}

func ifOwn(isOwn bool) error {
	if isOwn {
		return errProceed
	}
	return unix.ESRCH
}

// maySignal judges a target as kill takes it. A group lies in one session, and the sandbox shares none with the host.
func maySignal(target int) error {
	switch {
	case target == -1 || target == -os.Getpid():
		return unix.EPERM
	case target < 0:
		return ifOwn(slices.ContainsFunc(spawn.Descendants(), func(pid int) bool {
			group, _ := unix.Getpgid(pid)
			return group == -target
		}))
	}
	return ifOwn(target == 0 || isOwnProcess(target))
}

// regroup refuses a new group once the run is ending. Then a kill of each group misses no process, however fast that forks.
func (g *Guard) regroup(*arguments) error {
	if g.isEnding.Load() {
		return unix.EPERM
	}
	return errProceed
}

// Ending says that init is about to kill all that is left.
func (g *Guard) Ending() { g.isEnding.Store(true) }

// statFields returns those after a thread's name, which may hold anything.
func statFields(tid int) []string {
	data := readProc(tid, "stat")
	return strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
}

// isOwnProcess takes a thread's number too. It is false for init.
func isOwnProcess(pid int) bool {
	const tries, deepest = 3, 1 << 16
	for range tries {
		at := pid
		for depth := 0; at > 1 && depth < deepest; depth++ {
			fields := statFields(at)
			if at = -1; len(fields) > 1 {
				at, _ = strconv.Atoi(fields[1])
			}
			if at == os.Getpid() {
				return true
			}
		}
		if at != -1 { // else a parent has ended on the way
			break
		}
	}
	return false
}
