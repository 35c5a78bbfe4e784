// Package exit decides how the cordon command ends.
//
// A subcommand returns an error. An *Error carries its own exit status, and any other error counts as a mistake in
// the command line or the config, with status 2. status.go has those errors, and process.go ends the process.
package exit

import (
	"errors"
	"strconv"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/supervisor"
)

// The exit statuses that the command chooses itself. The library's ExitCode gives the others.
const (
	Failure     = 1
	Usage       = 2
	Unverified  = 4
	TimedOut    = 124
	Interrupted = 128 + int(syscall.SIGINT)
)

// Error ends the command with a status.
type Error struct {
	Status int
	// Cause is printed. It is nil if there is nothing more to say.
	Cause error
}

func (e *Error) Error() string {
	if e.Cause == nil {
		return "exit status " + strconv.Itoa(e.Status)
	}
	return e.Cause.Error()
}

// Status ends the command with a status and no message.
func Status(status int) error { return &Error{Status: status} }

// Failed marks an error that is not the user's mistake. It returns nil for nil.
func Failed(err error) error {
	if err == nil {
		return nil
	}
	return &Error{Status: Failure, Cause: err}
}

// Unavailable marks an error that kept a sandboxed command from running. It returns nil for nil.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	ending := &Error{Status: supervisor.Unavailable, Cause: err}
	if failure, ok := errors.AsType[*supervisor.Failure](err); ok {
		ending.Status = failure.Status
	}
	if _, isBlock := errors.AsType[*supervisor.Refusal](err); isBlock {
		ending.Cause = nil // the block line has been printed
	}
	return ending
}

// Like ends the command as a sandboxed command has ended. err is the error of running that command.
func Like(result supervisor.Result, err error) error {
	if err := errors.Join(err, result.Err); err != nil {
		return Unavailable(err)
	}
	if result.Interrupted {
		PassOnInterrupt()
	}
	return Status(result.ExitCode)
}
