package cordon

import (
	"context"
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/warm"
)

// Sandbox is a warm sandbox: one set of walls for many commands, which share its /tmp and can reach
// each other's servers. It is safe for concurrent use, and ends with this program at the latest.
type Sandbox struct {
	warm     *warm.Sandbox
	warnings []string

	mu     sync.Mutex
	policy *Policy
}

// NewSandbox raises the walls. A nil policy is the one that Load gives. Close must follow.
func NewSandbox(policy *Policy) (s *Sandbox, err error) {
	if policy == nil {
		if policy, err = Load(Options{}); err != nil {
			return nil, err
		}
	}
	s = &Sandbox{policy: policy}
	if s.warm, s.warnings, err = warm.NewSandbox(assemble.Supervisor(), "(library)", policy.loaded(), nil); err != nil {
		return nil, startError(err)
	}
	for i, warning := range s.warnings {
		s.warnings[i] = printable.Line(warning)
	}
	return s, nil
}

// Warnings returns the warnings from the sandbox's start. Later ones go to the commands.
func (s *Sandbox) Warnings() []string { return slices.Clone(s.warnings) }

// Policy returns the policy that the next command will run under.
func (s *Sandbox) Policy() *Policy {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.policy
}

// SetPolicy applies to the next command, which gets new walls, with an empty /tmp and no servers.
// Commands that are running finish under the old policy.
func (s *Sandbox) SetPolicy(policy *Policy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if policy != s.policy {
		s.policy = policy
		s.warm.Reconfigure(policy.loaded())
	}
}

// Command returns a Cmd that runs in this sandbox. What it leaves running stays until Close.
func (s *Sandbox) Command(name string, args ...string) *Cmd {
	return s.CommandContext(context.Background(), name, args...)
}

// CommandContext is Command, with the command and its process group killed when ctx ends.
func (s *Sandbox) CommandContext(ctx context.Context, name string, args ...string) *Cmd {
	cmd := CommandContext(ctx, name, args...)
	cmd.sandbox = s
	return cmd
}

// Shell is Policy.Shell in this sandbox.
func (s *Sandbox) Shell(ctx context.Context, script string) *Cmd {
	cmd := s.Policy().Shell(ctx, script)
	cmd.Policy, cmd.sandbox = nil, s
	return cmd
}

// Close kills all that runs in the sandbox, and returns when that is gone. It fails only
// if a pod's last changes did not come back.
func (s *Sandbox) Close() error {
	_, err := s.warm.Close()
	return err
}
