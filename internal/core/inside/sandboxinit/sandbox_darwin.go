package sandboxinit

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

const waitAll = 0

// Sandbox is what init knows of the walls. On macOS that is little, as Seatbelt's mode keeps its own state.
type Sandbox struct {
	Supervisor Supervisor
	Plan       link.Walls
	Guard      GuardSlot

	rules    []link.Rule
	features Features
	mode     Mode
	input    *inputFile
}

// Forker is the part of a Mode that starts the command's process.
type Forker interface {
	// Fork starts the command with these attributes. It returns an ExecError if the exec itself fails.
	Fork(l *Launch, attributes *syscall.SysProcAttr) (pid int, err error)
}

// ownMode returns nil, as every mode on macOS comes in through Features.
func ownMode(link.Mode) Mode { return nil }

func (s *Sandbox) fork(l *Launch) (int, error) {
	if files := uint64(l.Limits.NoFile); files > 0 {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: files}); err != nil {
			return 0, err
		}
	}
	attributes := &syscall.SysProcAttr{Setpgid: true}
	if l.Placement == link.Foreground {
		attributes.Foreground, attributes.Ctty = true, l.Terminal
	}
	return s.mode.Fork(l, attributes)
}

// Files returns descriptors in the form that syscall.ProcAttr takes.
func Files(fds ...int) (files []uintptr) {
	for _, fd := range fds {
		files = append(files, uintptr(fd))
	}
	return files
}

func keepDescriptorsPrivate() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd >= link.InitFD {
			syscall.CloseOnExec(fd)
		}
	}
}

func setForeground(terminal, group int) error {
	signal.Ignore(syscall.SIGTTOU)
	return unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, group)
}

// AnswerDial finds no connection, as the sandbox has no network of its own.
func (s *Sandbox) AnswerDial(int) { s.Supervisor.Tell(&link.Message{Kind: link.Dialled}) }

// WatchLimits does nothing, as macOS has no watchdog.
func (*Sandbox) WatchLimits(link.Limits, int) (finish func()) { return func() {} }

func needsWatchdog(link.Limits) bool { return false }

// inputFile is never made, as standard input cannot be opened again on a read-only mount.
type inputFile struct{}

func (*inputFile) handBack() {}

// GuardSlot is always empty, as macOS has no guard.
type GuardSlot struct{}

// Start does nothing.
func (*GuardSlot) Start() {}

// OwnTerminal does nothing.
func (*GuardSlot) OwnTerminal(int) {}

// Abandon does nothing.
func (*GuardSlot) Abandon() {}

func (*GuardSlot) judgeFirstExec(*Launch, string) error { return nil }

func (*GuardSlot) settle() {}

// Deliver does nothing.
func (*GuardSlot) Deliver(*link.Message) {}

// HangUp does nothing.
func (*GuardSlot) HangUp() {}

func (*GuardSlot) ending() {}

func (*GuardSlot) finish() {}

// listProcesses returns nil, as there is no /proc to describe them by.
func (*Sandbox) listProcesses(int) func() []int { return nil }
