package sandboxinit

import (
	"errors"
	"syscall"
)

// Mode is one way to make the walls. There is an implementation for each link.Mode. Init calls Begin, Build and Enter
// once each, in that order, and then forks the command.
type Mode interface {
	// Begin does what needs no plan. An error means that this host cannot run the mode.
	Begin(s *Sandbox) error
	// Build receives the plan from the supervisor, and makes the walls by it.
	Build(s *Sandbox) error
	// Enter takes the steps that depend on the command, gives up init's privileges, and prepares the guard.
	Enter(s *Sandbox, request *Request) error
	// Forker has the steps between fork and exec, which differ by system.
	Forker
	// EndAll returns when no process is left but init. command is the command's PID, or 0 in a warm sandbox.
	EndAll(s *Sandbox, command int)
	// Lingers reports whether init stays after the command's exit, until the link closes.
	Lingers() bool
}

// ReapAll returns when init has no child left. It calls killAll only if there is one, and again after each death.
func ReapAll(killAll func()) {
	_, err := syscall.Wait4(-1, nil, syscall.WNOHANG|waitAll, nil)
	for !errors.Is(err, syscall.ECHILD) {
		killAll()
		_, err = syscall.Wait4(-1, nil, waitAll, nil)
	}
}

// EndAll returns when no process that a command started is left. command is as for Mode.EndAll.
func (s *Sandbox) EndAll(command int) {
	s.Guard.ending()
	s.mode.EndAll(s, command)
}
