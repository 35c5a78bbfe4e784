package cordon

import (
	"errors"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/agent"
	"github.com/cordon/cordon/internal/feature/worktree"
)

// enterWorktree moves a request to a new worktree, or to that of the agent's session which it resumes.
func (c *Cmd) enterWorktree(request *supervisor.Request) (err error) {
	if c.Worktree && c.Undoable {
		return configError(errors.New("a run in a worktree cannot be undoable; to take it back, delete its branch"))
	}
	records := ""
	if c.agent != nil {
		records = c.agent.WorktreeRecords()
	}
	switch dir := c.resumedWorktree(request.Config, records); {
	case dir != "":
		err = c.returnToWorktree(request, records, dir)
	case c.Worktree:
		c.worktree, err = worktree.Add(assemble.Supervisor(), request.Config, records)
	default:
		return nil
	}
	if err != nil {
		return startError(err)
	}
	if from := request.Config.Workspace; paths.Within(request.Dir, from) {
		request.Dir = c.worktree.Config.Workspace + request.Dir[len(from):]
	}
	request.Config = c.worktree.Config
	if c.agent != nil {
		c.agent.MoveTo(request.Config)
	}
	return nil
}

func (c *Cmd) resumedWorktree(loaded *config.Config, records string) string {
	if records == "" || !c.agent.Resumes() {
		return ""
	}
	var known []agent.Worktree
	for _, past := range worktree.List(loaded, records) {
		known = append(known, agent.Worktree(past))
	}
	return c.agent.ResumedWorktree(known, c.Worktree)
}

func (c *Cmd) returnToWorktree(request *supervisor.Request, records, dir string) error {
	returned, warnings, err := worktree.Return(assemble.Supervisor(), request.Config, records, dir)
	if err != nil {
		return err
	}
	if !c.Worktree {
		c.warn("that session ran with --worktree, so it goes on there, on the branch " + returned.Branch)
	}
	for _, warning := range warnings {
		c.warn(warning)
	}
	c.worktree = returned
	c.Worktree, c.Undoable, request.Undoable = true, false, false
	return nil
}
