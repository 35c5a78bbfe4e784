package cordon

import (
	"errors"
	"strconv"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Why a command did not run. Test for these with errors.Is.
var (
	// ErrConfig is a bad setting or config file: exit status 2.
	ErrConfig = errors.New("bad config")
	// ErrUnavailable means that the policy cannot be enforced here: exit status 125.
	ErrUnavailable = errors.New("the sandbox could not be made")
	// ErrRefused means that the command was not allowed to start: exit status 126.
	ErrRefused = errors.New("the command was refused")
	// ErrNotFound means that the sandbox has no such command: exit status 127.
	ErrNotFound = errors.New("command not found")
)

// ExitError is the error of a command that ran and did not exit with 0.
type ExitError struct{ Report *Report }

func (e *ExitError) Error() string { return "exit status " + strconv.Itoa(e.Report.ExitCode) }

// BlockedError is the error of a command, a request, a path or a text that is refused. It wraps ErrRefused.
type BlockedError struct{ Block Block }

// Error returns the block line.
func (e *BlockedError) Error() string { return e.Block.String() }

// Unwrap returns an error that is ErrRefused, and for which ExitCode returns 126.
func (e *BlockedError) Unwrap() error { return &runError{supervisor.Refused, ErrRefused} }

// ExitCode returns the status that `cordon run` would exit with for err.
func ExitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Report.ExitCode
	}
	if failed, ok := errors.AsType[*runError](err); ok {
		return failed.status
	}
	return supervisor.Unavailable
}

// runError has its cause's text, and counts as the Err value that goes with its exit status.
type runError struct {
	status int
	cause  error
}

// Error escapes the cause, which may quote a workspace's file or path.
func (e *runError) Error() string { return printable.Line(e.cause.Error()) }

func (e *runError) Unwrap() []error {
	kinds := map[int]error{
		supervisor.BadConfig:   ErrConfig,
		supervisor.Unavailable: ErrUnavailable,
		supervisor.BuildFailed: ErrUnavailable,
		supervisor.Refused:     ErrRefused,
		supervisor.NotFound:    ErrNotFound,
	}
	return []error{kinds[e.status], e.cause}
}

func configError(cause error) error { return &runError{supervisor.BadConfig, cause} }

func startError(cause error) error {
	if failure, ok := errors.AsType[*supervisor.Failure](cause); ok {
		return &runError{failure.Status, cause}
	}
	return &runError{supervisor.Unavailable, cause}
}
