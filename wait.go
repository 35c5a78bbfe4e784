package cordon

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/core/host/supervisor"
)

// Wait returns when the command has ended, and with it everything that it started.
// In a Sandbox, what it started may go on.
// The error is an *ExitError if the status is not 0, and also wraps the
// context's error if that has ended.
func (c *Cmd) Wait() error {
	if c.run == nil || c.Report != nil {
		return errors.New("cordon: Wait needs a command that was started and not yet waited for")
	}
	result := c.run.Wait()
	cancelled := !c.stopCancel()
	err := errors.Join(c.streams.Finish(), c.finish(result))
	switch {
	case result.Err != nil:
		return startError(result.Err)
	case result.ExitCode == 0:
		return err
	case cancelled:
		return fmt.Errorf("%w: %w", c.ctx.Err(), &ExitError{c.Report})
	case err != nil:
		return errors.Join(&ExitError{c.Report}, err)
	}
	return &ExitError{c.Report}
}

func (c *Cmd) finish(result supervisor.Result) (err error) {
	branch := ""
	if c.worktree != nil {
		var warnings []string
		if warnings, err = c.worktree.Save(); err != nil {
			err = startError(err)
		} else {
			branch = c.worktree.Branch
		}
		for _, warning := range warnings {
			c.warn(warning)
		}
	}
	if c.agent != nil {
		if err := c.agent.Finish(); err != nil {
			c.warn(err.Error())
		}
	}
	leaks := c.scrubbing.finish()
	for _, leak := range leaks {
		c.warn("the output holds what looks like a secret: " + leak.String())
	}
	if c.agent != nil {
		result.Blocks = slices.DeleteFunc(slices.Clone(result.Blocks), c.agent.IsOwnTry)
	}
	c.Report = newReport(result, c.warnings)
	c.Report.Branch = branch
	c.Report.Leaks = leaks
	return errors.Join(err, c.writeReport())
}

func (c *Cmd) writeReport() error {
	if c.reportFile == nil {
		return nil
	}
	defer c.reportFile.Close()
	data, err := json.MarshalIndent(c.Report, "", "  ")
	if err == nil {
		err = c.reportFile.Replace(append(data, '\n'))
	}
	if err != nil {
		return startError(fmt.Errorf("cannot write the report: %w", err))
	}
	return nil
}
