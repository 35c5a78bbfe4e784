package sandboxinit

import (
	"math"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

const waitAll = syscall.WALL

// keepDescriptorsPrivate keeps the link, and whatever the supervisor's own parent left open, from the command.
func keepDescriptorsPrivate() {
	if unix.CloseRange(link.InitFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) != nil {
		for _, fd := range spawn.NumberedEntries("/proc/self/fd") {
			syscall.CloseOnExec(fd)
		}
	}
}

func setForeground(terminal, group int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// From the background, the ioctl raises SIGTTOU unless the signal is blocked.
	var blocked, previous unix.Sigset_t
	blocked.Val[0] = 1 << (syscall.SIGTTOU - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &previous); err != nil {
		return err
	}
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil) }()
	return unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, group)
}

// listProcesses returns a function that lists what a command has started, or nil if /proc cannot tell.
func (s *Sandbox) listProcesses(command int) func() []int {
	if !s.HasProc {
		return nil
	}
	return s.mode.Processes(command).List
}
