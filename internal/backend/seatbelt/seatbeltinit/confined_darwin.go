package seatbeltinit

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// confinedVerb, as its only argument, makes the binary the confined process: the one that sandbox-exec starts, and
// that becomes the command.
const confinedVerb = "--cordon-confined"

// The confined process's descriptors. The command's streams come last, so that sandbox-exec cannot write to them.
const (
	killerFD = 3 + iota
	confinedFD
	firstStreamFD
)

// IsConfined reports whether sandbox-exec started this process to become the command.
func IsConfined() bool { return len(os.Args) == 2 && os.Args[1] == confinedVerb }

// ConfinedMain becomes the command. It returns only if that fails.
func ConfinedMain() int {
	parent := sandboxinit.Supervisor{Conn: link.NewConn(confinedFD, link.MaxToInit)}
	err := becomeCommand(parent)
	parent.Tell(sandboxinit.FailureMessage(err))
	return 1
}

// becomeCommand looks for the program within the profile, and returns only if the program does not start.
// parent is the link to init.
func becomeCommand(parent sandboxinit.Supervisor) error {
	syscall.CloseOnExec(killerFD)
	syscall.CloseOnExec(confinedFD)
	parent.Tell(&link.Message{Kind: link.Ready})
	request, _, err := parent.Expect(link.Exec)
	if err != nil {
		return err
	}
	command := &request.Command
	for i := range command.Descriptors() {
		syscall.CloseOnExec(firstStreamFD + i)
	}
	if err := startKiller(); err != nil {
		return fmt.Errorf("cannot start a shell in the sandbox: %w", err)
	}
	for i := range command.Descriptors() {
		if err := syscall.Dup2(firstStreamFD+i, i); err != nil {
			return err
		}
	}
	launch := &sandboxinit.Launch{Argv: command.Argv, Env: command.Env}
	_, err = new(sandboxinit.Sandbox).Start(launch, command, replaceSelf)
	return err
}

func replaceSelf(l *sandboxinit.Launch) (int, error) {
	err := syscall.Exec(l.Program, l.Argv, l.Env)
	// On other backends, a file that cannot be read does not exist.
	if errors.Is(syscall.Stat(l.Program, new(syscall.Stat_t)), syscall.EPERM) {
		return 0, sandboxinit.NotFound(l.Program)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return 0, sandboxinit.ExecError{Errno: errno}
	}
	return 0, err
}
