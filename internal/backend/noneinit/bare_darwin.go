package noneinit

import (
	"errors"
	"syscall"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
)

// Fork starts the command, unconfined.
func (Bare) Fork(l *sandboxinit.Launch, attributes *syscall.SysProcAttr) (int, error) {
	attr := &syscall.ProcAttr{Env: l.Env, Files: sandboxinit.Files(l.Streams...), Sys: attributes}
	pid, err := syscall.ForkExec(l.Program, l.Argv, attr)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return 0, sandboxinit.ExecError{Errno: errno}
	}
	return pid, err
}

func killAll(command int) {
	// With no command yet, the group would be init's own.
	if command != 0 {
		sandboxinit.SignalGroup(command, syscall.SIGKILL)
	}
}
