package supervisor

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/credentials"
)

// The exit statuses of a command that did not start.
const (
	BadConfig   = 2
	BuildFailed = 3
	Unavailable = 125
	Refused     = 126
	NotFound    = 127
)

// Failure says why a command did not run.
type Failure struct {
	Status int
	Err    error
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

func asFailure(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	} else if _, ok := errors.AsType[credentials.ConfigError](err); ok {
		return &Failure{BadConfig, err}
	}
	return &Failure{Unavailable, err}
}

// errHost marks a backend that cannot work on this host, whatever the policy.
var errHost = errors.New("no sandbox can be made")

// errGuard marks a host that has walls but cannot run the guard.
var errGuard = errors.New("the write guard cannot run here")

// errNotWarm marks a backend that has a fresh sandbox for each command.
var errNotWarm = errors.New("none can stay warm")

func hostFailure(b backend.Backend, cause error) error {
	switch _, isFinal := errors.AsType[initproc.NoFallbackError](cause); {
	case b.Name() == policy.None, isFinal:
		return cause
	case layout.InsideSandbox():
		return errors.New("this is already a Cordon sandbox, and sandboxes do not nest; run the command directly")
	case errors.Is(cause, syscall.EAGAIN), errors.Is(cause, syscall.ENOMEM), errors.Is(cause, syscall.EMFILE), errors.Is(cause, syscall.ENFILE):
		// Another sandbox can bring this about, so it must not lead to the fallback.
		return fmt.Errorf("the host is out of processes, memory or descriptors (%w); try again", cause)
	}
	diagnosis := b.Diagnose(cause)
	if _, isFinal := errors.AsType[initproc.NoFallbackError](diagnosis); isFinal {
		return diagnosis
	}
	return fmt.Errorf("%w: %w", errHost, diagnosis)
}

func isHangUp(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

func (r *Run) startResult(message *link.Message, program string, refuse func(Block) error) error {
	if message.Kind == link.Started {
		return nil
	}
	cause := errors.New(message.Text)
	switch message.Number {
	case link.FailHost:
		return hostFailure(r.backend, cause)
	case link.FailGuard:
		return fmt.Errorf("%w: %w", errGuard, cause)
	case link.FailDirectory:
		return &Failure{BadConfig, cause}
	case link.FailCommand:
		return refuse(Block{Category: "command", What: message.Text, Hint: message.Hint})
	case link.FailNotExecutable, link.FailNotFound:
		place := hostfs.Resolve(r.Config.Host.Abs(program))
		isOutOfView := r.traits.Unmounted && strings.Contains(program, "/") && !r.plan.Sees(place.Path) && !paths.Within(place.Path, r.Config.Host.StateDir())
		if message.Number == link.FailNotExecutable && !isOutOfView {
			return &Failure{Refused, cause}
		}
		if strings.Contains(program, "/") && place.Exists && r.walled() {
			cause = fmt.Errorf("%w in the sandbox; show it with --read %s", cause, printable.ShellWord(grantFor(r.Config.Host.Abs(program))))
		}
		return &Failure{NotFound, cause}
	}
	return cause
}

// grantFor keeps a program's links, which a grant of its real path would not show, and the packages that it loads.
func grantFor(program string) string {
	if before, _, found := strings.Cut(program, "/node_modules/"); found {
		return before + "/node_modules"
	}
	return program
}

func checkRestriction(entry policy.Entry) error {
	if entry.Key == policy.Deny && entry.IsEmptyPreset() {
		return &Failure{Unavailable, fmt.Errorf("%s: cannot deny %s, as its hosts are not known; name them instead", entry.Origin, entry.Text)}
	}
	return nil
}

// checkEnforceable refuses a policy that restricts in a way that nothing here
// enforces. A setting that has no effect is only a warning.
func checkEnforceable(p *policy.Policy) (warnings []string, err error) {
	warned := map[policy.Key]bool{}
	for entry := range p.All() {
		key := entry.Key
		if warned[key] || entry.Inert() {
			continue
		} else if err := checkRestriction(entry); err != nil {
			return warnings, err
		}
		switch {
		case !p.Walled() && (key == policy.CommandsDeny || key == policy.CommandsAllow):
			warned[key] = true
			warnings = append(warnings, fmt.Sprintf("%s: %s is checked only before the command starts, as the sandbox is disabled", entry.Origin, key))
		case p.Walled() && p.Cancelled(entry) != "":
			warnings = append(warnings, fmt.Sprintf("%s: %s %s has no effect, as %s", entry.Origin, key, entry.Text, p.Cancelled(entry)))
		case !p.Walled() && entry.NeedsWalls() && key != policy.Backend && !key.IsLimit() && entry.Origin != paths.AgentOrigin:
			warned[key] = true
			warnings = append(warnings, fmt.Sprintf("%s: %s is not in force, as the sandbox is disabled", entry.Origin, key))
		}
	}
	return warnings, nil
}
