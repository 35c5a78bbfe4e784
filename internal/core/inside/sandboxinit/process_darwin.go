package sandboxinit

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

const waitAll = 0

func (*walls) enter(*launch, link.Guard) error { return nil }

func (*walls) withImagePath(env []string) []string { return env }

func (*walls) returnInput() {}

func (*guest) keepWarm() int { return 1 }

func dialOwn(int) []int { return nil }

func (*guest) prepareGuard(*link.Command, int, map[string]int, []int) error { return nil }

func (*walls) judgeFirst(*launch, string) error { return nil }

func (*walls) startGuard() {}

func (*walls) ending() {}

func (*walls) ownTerminal(int) {}

func (*walls) finishGuard() {}

func (*walls) abandonGuard() {}

func keepDescriptorsPrivate() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd >= link.InitFD {
			syscall.CloseOnExec(fd)
		}
	}
}

// adoptOrphans has no way to on macOS; it only outlives a hang-up, to clean up.
func adoptOrphans() error {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	return nil
}

func (g *guest) fork(l *launch) (int, error) {
	if files := uint64(l.limits.NoFile); files > 0 {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: files}); err != nil {
			return 0, err
		}
	}
	attr := &syscall.ProcAttr{Env: l.env, Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: l.foreground}}
	if l.foreground {
		attr.Sys.Ctty = g.terminal.fd
	}
	if g.walls != nil {
		return g.walls.start(l, attr.Sys, g.terminal)
	}
	attr.Files = descriptors(l.streams...)
	pid, err := syscall.ForkExec(l.program, l.argv, attr)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return 0, execError{errno}
	}
	return pid, err
}

func (g *guest) watch(link.Limits) (finish func()) { return func() {} }

func descriptors(fds ...int) (files []uintptr) {
	for _, fd := range fds {
		files = append(files, uintptr(fd))
	}
	return files
}

func (g *guest) killAll() {
	// With no command yet, the group would be init's own.
	if g.pid != 0 {
		g.signalGroup(syscall.SIGKILL)
	}
	if g.walls != nil && !g.walls.endStrays() {
		g.send(&link.Message{Kind: link.Notice, Text: "a process may have outlived the run, still confined, as Cordon's helper in the sandbox did not answer"})
	}
}

func setForeground(terminal, group int) error {
	signal.Ignore(syscall.SIGTTOU)
	return unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, group)
}

// ConfinesSockets is false, as there is no Landlock.
func ConfinesSockets() bool { return false }

// LandlockABI is 0, as there is no Landlock.
func LandlockABI() int { return 0 }
