package cordon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/warm"
)

// Start returns once the command is running. Wait must follow.
func (c *Cmd) Start() error {
	if c.run != nil || c.Report != nil {
		return errors.New("cordon: the command was already started")
	}
	if c.ctx == nil {
		c.ctx = context.Background()
	}
	if err := c.start(); err != nil {
		c.streams.Abandon()
		if c.worktree != nil {
			_ = c.worktree.Discard()
			c.worktree = nil
		}
		result := supervisor.Result{ExitCode: ExitCode(err), Changes: supervisor.Changes{Recorded: true}}
		if refusal, ok := errors.AsType[*supervisor.Refusal](err); ok {
			result.Blocks = []supervisor.Block{refusal.Block}
			err = &BlockedError{newBlock(refusal.Block)}
		}
		return errors.Join(err, c.finish(result))
	}
	c.streams.Started()
	c.stopCancel = context.AfterFunc(c.ctx, func() { _ = c.run.Signal(syscall.SIGKILL) })
	return nil
}

func (c *Cmd) start() (err error) {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	request := supervisor.Request{
		Argv: c.Args, Foreground: c.Foreground, Undoable: c.Undoable, Explain: c.Explain,
		OnBlock: c.block, OnWarning: c.warn,
	}
	request.IsScript = c.scriptArgs != nil && slices.Equal(c.Args, c.scriptArgs)
	p, err := c.policy()
	if err != nil {
		return err
	}
	if c.Dir != "" && c.Policy != nil {
		request.Dir = p.loaded().Host.Abs(c.Dir)
	}
	request.Config = p.loaded()
	if c.ReportFile != "" {
		if c.reportFile, err = p.openOutput(c.ReportFile); err != nil {
			return configError(fmt.Errorf("cannot write the report: %w", err))
		}
	}
	hasNUL := func(s string) bool { return strings.ContainsRune(s, 0) }
	if len(c.Args) == 0 || slices.ContainsFunc(slices.Concat(c.Args, c.Env), hasNUL) {
		return configError(errors.New("the command is empty, or holds a NUL character"))
	}
	if request.Env, err = policy.ParseEnv(c.Env); err != nil {
		return configError(err)
	}
	stdout, stderr := c.Stdout, c.Stderr
	if c.Scrub {
		if stdout, stderr, err = c.scrubbing.start(c, p, &request); err != nil {
			return err
		}
	}
	if request.Streams, err = c.streams.Open(c.Stdin, stdout, stderr); err != nil {
		return startError(err)
	}
	if err := c.enterWorktree(&request); err != nil {
		return err
	}
	if err := c.admitAgent(&request); err != nil {
		return err
	}
	if c.run, err = c.launch(request); err != nil {
		return startError(err)
	}
	return nil
}

func (c *Cmd) policy() (*Policy, error) {
	switch {
	case c.sandbox != nil && (c.Undoable || c.Worktree || c.Explain || c.Policy != nil):
		return nil, configError(errors.New("a Sandbox's commands share its policy and its walls, " +
			"so they cannot have Policy, Undoable, Worktree or Explain; use Policy.Command"))
	case c.sandbox != nil:
		c.Policy = c.sandbox.Policy()
		c.streams.Warm = true
	case c.Policy == nil:
		return Load(Options{Dir: c.Dir})
	}
	return c.Policy, nil
}

// launch starts the command in its warm sandbox. It gets a fresh one if it has none, or if that cannot take it.
func (c *Cmd) launch(request supervisor.Request) (supervisor.Process, error) {
	if c.sandbox != nil {
		if process, err := warm.Follow(request, c.sandbox.warm.NewCall()); !errors.Is(err, warm.ErrCold) {
			return process, err
		}
	}
	run, err := assemble.Supervisor().Start(request)
	if err != nil {
		return nil, err
	}
	return run, nil
}
