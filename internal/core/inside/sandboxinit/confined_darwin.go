package sandboxinit

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// confinedVerb is the one argument that makes the binary the step between sandbox-exec and the command.
const confinedVerb = "--cordon-confined"

// That step's descriptors. The command's streams come last, so that sandbox-exec cannot write to them.
const (
	keeperFD = 3 + iota
	confinedFD
	firstStreamFD
)

// IsConfined reports whether sandbox-exec started this process to become the command.
func IsConfined() bool { return len(os.Args) == 2 && os.Args[1] == confinedVerb }

// ConfinedMain becomes the command. It returns only if that fails.
func ConfinedMain() int {
	g := &guest{link: link.NewConn(confinedFD, link.MaxToInit)}
	g.send(failureMessage(g.becomeCommand()))
	return 1
}

// becomeCommand looks for the program within the profile, and returns only if that does not start.
func (g *guest) becomeCommand() error {
	syscall.CloseOnExec(keeperFD)
	syscall.CloseOnExec(confinedFD)
	g.send(&link.Message{Kind: link.Ready})
	request, _, err := g.expect(link.Exec)
	if err != nil {
		return err
	}
	command := &request.Command
	for i := range command.Descriptors() {
		syscall.CloseOnExec(firstStreamFD + i)
	}
	if err := startKeeper(); err != nil {
		return fmt.Errorf("cannot start a shell in the sandbox: %w", err)
	}
	for i := range command.Descriptors() {
		if err := syscall.Dup2(firstStreamFD+i, i); err != nil {
			return err
		}
	}
	_, err = g.launch(&launch{argv: command.Argv, env: command.Env}, command, replaceSelf)
	return err
}

func replaceSelf(l *launch) (int, error) {
	err := syscall.Exec(l.program, l.argv, l.env)
	// Other backends do not have what cannot be read.
	if errors.Is(syscall.Stat(l.program, new(syscall.Stat_t)), syscall.EPERM) {
		return 0, failure{link.FailNotFound, fmt.Errorf("%s: command not found", l.program)}
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return 0, execError{errno}
	}
	return 0, err
}
