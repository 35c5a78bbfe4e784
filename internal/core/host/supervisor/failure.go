package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// The exit statuses of a command that did not start.
const (
	BadConfig   = 2
	BuildFailed = 3
	Unavailable = 125
	Refused     = 126
	NotFound    = 127
)

// Failure says why a command did not run, and with which exit status.
type Failure struct {
	Status int
	Err    error
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

// AsFailure returns the *Failure within err. Any other error has the status Unavailable.
func AsFailure(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Unavailable, err}
}

// Refusal is a block that kept a command from starting.
type Refusal struct{ Block Block }

func (r *Refusal) Error() string { return r.Block.What + " is refused (" + r.Block.Hint + ")" }

var (
	// ErrHostLacks marks a backend that cannot work on this host, whatever the policy and the workspace. No other
	// failure leads to the fallback.
	ErrHostLacks = errors.New("no sandbox can be made")
	// ErrNoGuard marks a sandbox that can have walls, but not the write guard.
	ErrNoGuard = errors.New("the write guard cannot run here")
	// ErrNotWarm marks a backend that needs a fresh sandbox for each command.
	ErrNotWarm = errors.New("none can stay warm")
)

// unfitError marks a backend that cannot do all that is asked of it, on any host.
type unfitError struct{ error }

func (e unfitError) Unwrap() error { return e.error }

func isUnfit(err error) bool {
	_, is := errors.AsType[unfitError](err)
	return is
}

// HostFailure explains why a backend could not make its walls. It marks the error with ErrHostLacks only if the cause
// is lasting, and no sandbox could have brought it about.
func HostFailure(b backend.Backend, cause error) error {
	switch {
	case !isWalled(b) || forbidsFallback(cause):
		return cause
	case layout.InsideSandbox():
		return errors.New("this is already a Cordon sandbox, and sandboxes do not nest; run the command directly")
	case isExhaustion(cause):
		return fmt.Errorf("the host is out of processes, memory or descriptors (%w); try again", cause)
	}
	diagnosis := b.Diagnose(cause)
	if forbidsFallback(diagnosis) {
		return diagnosis
	}
	return fmt.Errorf("%w: %w", ErrHostLacks, diagnosis)
}

// findCause decides whether the host is to blame for a failure before the command was sent. err may be nil.
//
// A backend that starts after the plan can fail because of the workspace. So only a probe, which involves nothing of
// the workspace's, may show that the host lacks something.
func (s *Sandbox) findCause(err error) error {
	if err == nil || s.backend.StartsEarly() {
		return err
	}
	if final, isFinal := errors.AsType[backend.NoFallbackError](err); isFinal {
		return final
	}
	if errors.Is(err, backend.ErrOutdated) {
		return err
	}
	lack := s.supervisor.probe(s.backend)
	if errors.Is(lack, ErrHostLacks) || (lack != nil && layout.InsideSandbox()) {
		return lack
	}
	return err
}

func (sup *Supervisor) probe(b backend.Backend) error {
	if sup.Probe == nil || !isWalled(b) {
		return nil
	}
	return sup.Probe(b)
}

func forbidsFallback(err error) bool {
	_, is := errors.AsType[backend.NoFallbackError](err)
	return is
}

// isExhaustion reports whether the host ran out of something. Another sandbox can cause that.
func isExhaustion(err error) bool {
	exhausted := []error{syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE}
	return slices.ContainsFunc(exhausted, func(errno error) bool { return errors.Is(err, errno) })
}

// StartError turns init's Failed message about a program into an error. If a command rule refused the program, the
// block is added to blocks.
func (s *Sandbox) StartError(failed *link.Message, program string, blocks *BlockLog) error {
	cause := errors.New(failed.Text)
	switch failed.FailReason() {
	case link.FailHost:
		return HostFailure(s.backend, cause)
	case link.FailGuard:
		return fmt.Errorf("%w: %w", ErrNoGuard, cause)
	case link.FailDirectory:
		return &Failure{BadConfig, cause}
	case link.FailCommand:
		return blocks.Refuse(Block{Category: "command", What: failed.Text, Hint: failed.Hint})
	case link.FailNotExecutable:
		if !s.isOutOfView(program) {
			return &Failure{Refused, cause}
		}
		return s.notFound(program, cause)
	case link.FailNotFound:
		return s.notFound(program, cause)
	default:
		return cause
	}
}

// isOutOfView reports whether a backend with mounts would not have shown a program. One without mounts shows every
// path, and refuses to run the program instead.
func (s *Sandbox) isOutOfView(program string) bool {
	if !s.shape.Unmounted || !strings.Contains(program, "/") {
		return false
	}
	host := s.Config().Host
	realPath := hostfs.Resolve(host.Abs(program)).Path
	return !s.plan.Sees(realPath) && !paths.Within(realPath, host.StateDir())
}

// notFound says how to show a program that exists on the host.
func (s *Sandbox) notFound(program string, cause error) error {
	name := s.Config().Host.Abs(program)
	if strings.Contains(program, "/") && s.isWalled() && hostfs.Resolve(name).Exists {
		cause = fmt.Errorf("%w in the sandbox; show it with --read %s", cause, printable.ShellWord(grantFor(name)))
	}
	return &Failure{NotFound, cause}
}

// grantFor returns the path to grant for a program. It is not the real path, whose grant would not show the links that
// lead there. For a Node program it covers the packages that the program loads.
func grantFor(program string) string {
	if before, _, found := strings.Cut(program, "/node_modules/"); found {
		return before + "/node_modules"
	}
	return program
}
