package cordon

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/streams"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent"
	"github.com/cordon/cordon/internal/feature/worktree"
)

// Cmd is a command to run in a sandbox: a fresh one, unless a Sandbox made it. Like an exec.Cmd, it runs once.
type Cmd struct {
	// Policy is nil for the one that Load gives for Dir.
	Policy *Policy
	// Args is the program and its arguments. The program is looked up inside.
	Args []string
	// Dir is where the command starts. A relative one is measured from the
	// policy's directory.
	Dir string
	// Env holds NAME=VALUE pairs to add to the clean environment. Loader
	// variables such as LD_PRELOAD are refused here; a policy can set them.
	Env []string

	// Nil streams are the null device. A terminal is replaced by a private one.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// OnBlock is called for each distinct block as it happens, one call at a
	// time, and never after Wait has returned. The command may wait for it.
	OnBlock func(Block)
	// OnWarning is called for each of the report's warnings, one call at a time.
	OnWarning func(string)
	// Foreground makes this program stand in for the command, as `cordon run`
	// does: it passes on the signals that it gets, and stops when the command stops.
	Foreground bool
	// Undoable saves every file before it changes, whatever the policy's undo key says. Without
	// it, dependency and build folders are left out, and so are large files that are rewritten in place.
	Undoable bool
	// Explain also reports the reads that fail because of the sandbox.
	Explain bool
	// Scrub redacts known secrets in the output, as a Scrubber does. Tokens that Scan
	// then finds are let through, and are in the report.
	Scrub bool
	// Worktree runs the command in a fresh git worktree of HEAD. Wait commits
	// the result to a new branch, if there is any, and removes the worktree. An agent
	// that resumes a session from a worktree returns to that one, and Start then sets this.
	Worktree bool
	// ReportFile is where to write the report as JSON. Links that the command
	// may have made are not followed.
	ReportFile string

	// Report is set when Wait returns, or when Start fails.
	Report *Report

	ctx        context.Context
	scriptArgs []string // Args as Shell made them
	run        supervisor.Process
	sandbox    *Sandbox
	agent      *agent.Launch
	worktree   *worktree.Worktree
	streams    streams.Set
	scrubbing  scrubbing
	warnings   []string
	reportFile *hostfs.Output
	stopCancel func() bool
}

// Command returns a Cmd under the default policy.
func Command(name string, args ...string) *Cmd {
	return CommandContext(context.Background(), name, args...)
}

// CommandContext is Command, with everything in the sandbox killed when ctx ends.
func CommandContext(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, args...), ctx: ctx}
}

// Command returns a Cmd under this policy.
func (p *Policy) Command(name string, args ...string) *Cmd {
	return p.CommandContext(context.Background(), name, args...)
}

// CommandContext is Command, with everything in the sandbox killed when ctx ends.
func (p *Policy) CommandContext(ctx context.Context, name string, args ...string) *Cmd {
	cmd := CommandContext(ctx, name, args...)
	cmd.Policy = p
	return cmd
}

// Run starts the command and waits for it.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the command and returns its standard output.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("cordon: Stdout is already set")
	}
	var output bytes.Buffer
	c.Stdout = &output
	err := c.Run()
	return output.Bytes(), err
}

// CombinedOutput runs the command and returns its standard output and error together.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil || c.Stderr != nil {
		return nil, errors.New("cordon: Stdout or Stderr is already set")
	}
	var output bytes.Buffer
	c.Stdout, c.Stderr = &output, &output
	err := c.Run()
	return output.Bytes(), err
}

func (c *Cmd) block(block supervisor.Block) {
	if c.OnBlock != nil {
		c.OnBlock(newBlock(block))
	}
}

func (c *Cmd) warn(warning string) {
	warning = printable.Line(warning)
	c.warnings = append(c.warnings, warning)
	if c.OnWarning != nil {
		c.OnWarning(warning)
	}
}

// Signal sends a signal to the command.
func (c *Cmd) Signal(signal os.Signal) error {
	number, ok := signal.(syscall.Signal)
	if c.run == nil || !ok {
		return errors.New("cordon: the command has not started, or that is not a signal")
	}
	if c.run.Signal(number) != nil {
		return os.ErrProcessDone
	}
	return nil
}
