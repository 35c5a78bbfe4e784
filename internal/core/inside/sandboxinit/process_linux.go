package sandboxinit

import (
	"math"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

const waitAll = syscall.WALL

// keepDescriptorsPrivate keeps the link, and whatever the supervisor's own
// parent left open, from the command.
func keepDescriptorsPrivate() {
	if unix.CloseRange(link.InitFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) != nil {
		for _, fd := range numberedEntries("/proc/self/fd") {
			syscall.CloseOnExec(fd)
		}
	}
}

// adoptOrphans does for an init with no walls what being PID 1 does for the other.
func adoptOrphans() error {
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

func (g *guest) fork(l *launch) (int, error) {
	script := new(spawn.Script)
	script.Call("starting a process group", unix.SYS_SETPGID)
	if l.foreground {
		script.TakeTerminal(g.terminal.fd)
	}
	if err := l.addLimits(script, g.walls); err != nil {
		return 0, err
	}
	if g.walls != nil {
		if err := g.walls.confine(script, l.limits); err != nil {
			return 0, err
		}
	}
	// Until here the child shares init's descriptors, and so init has the guard's listener.
	if g.walls != nil && g.walls.mode == link.Unmounted { // a container's own filter refuses any unshare
		script.Call("leaving init's descriptors", unix.SYS_CLOSE_RANGE, math.MaxUint32, math.MaxUint32, unix.CLOSE_RANGE_UNSHARE|unix.CLOSE_RANGE_CLOEXEC)
	} else {
		script.Call("leaving init's descriptors", unix.SYS_UNSHARE, unix.CLONE_FILES)
	}
	script.Files(l.streams...)
	l.addFileLimit(script)
	pid, err := script.Exec(unix.CLONE_FILES, l.program, l.argv, l.env)
	if err != nil && g.walls != nil {
		if err = g.walls.dropListener(err); g.walls.forgoGuard(err) {
			return g.fork(l)
		}
	}
	if errno, ok := spawn.ExecErrno(err); ok {
		return 0, execError{errno}
	}
	return pid, err
}

func (g *guest) killAll() {
	if g.walls != nil && g.walls.mode != link.Unmounted {
		_ = syscall.Kill(-1, syscall.SIGKILL) // everything else in the PID namespace
		return
	}
	if g.pid != 0 {
		_ = syscall.Kill(-g.pid, syscall.SIGKILL)
	}
	for _, pid := range spawn.Children(os.Getpid()) {
		if group, _ := unix.Getpgid(pid); g.walls != nil && group > 1 && group != os.Getpid() {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func setForeground(terminal, group int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// From the background this raises SIGTTOU, unless that is blocked.
	var blocked, previous unix.Sigset_t
	blocked.Val[0] = 1 << (syscall.SIGTTOU - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &previous); err != nil {
		return err
	}
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil) }()
	return unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, group)
}

// numberedEntries returns the names in a /proc folder that are numbers.
func numberedEntries(dir string) []int {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	var numbers []int
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
