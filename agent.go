package cordon

import (
	"context"
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/agent"
	"github.com/cordon/cordon/internal/feature/program"
)

// Agent is a coding agent to run whole and autonomous in a sandbox, as `cordon claude` does.
type Agent struct {
	// Name is that of a profile: a built-in one, such as "claude", or one in the user's config.
	// It takes the place of Options.Agent.
	Name    string
	Options Options
	// Settings are one more layer, as for Policy.With.
	Settings []Setting
	// Permit adds to commands.permit: sets to leave out of the default denial of "@dangerous", or "@pull-request".
	Permit []string
	// Login runs the agent's own login, which then holds in every workspace.
	Login bool
}

// Command returns a Cmd whose Policy has the agent's defaults beneath the user's config. The Cmd is Undoable, unless
// the config switches undo off. It fails to start if the agent is not installed, has neither a key nor a login, or
// would read config that is not approved.
func (a Agent) Command(ctx context.Context, args ...string) (*Cmd, error) {
	host, err := config.CurrentHost(a.Options.Dir)
	if err != nil {
		return nil, configError(err)
	}
	sources := config.Sources{
		Workspace: a.Options.Workspace, File: a.Options.ConfigFile, Flags: configSettings(a.Settings),
		Features: assemble.ConfigFeatures(),
	}
	launch, err := agent.Plan(agent.Request{
		Name: a.Name, Host: host, Sources: sources, Permit: a.Permit, Login: a.Login, Args: args,
	})
	if err != nil {
		return nil, configError(err)
	}
	saves := launch.Config.Policy.On(policy.Undo)
	return &Cmd{Policy: newPolicy(launch.Config), Args: launch.Argv, Undoable: saves, ctx: ctx, agent: launch}, nil
}

// ResumeArgs returns the arguments for Agent.Command that continue the session of an agent that has ended. They repeat
// the agent's flags that shape a session, such as its model. It returns nil if there is no session to continue.
func (c *Cmd) ResumeArgs() []string {
	if c.agent == nil || c.Report == nil || !c.Report.Sandboxed {
		return nil
	}
	return c.agent.ResumeArgs()
}

// admitAgent returns an error if the command is an agent that must not start. Otherwise it has the request prepare the
// agent's home.
func (c *Cmd) admitAgent(request *supervisor.Request) error {
	launch := c.agent
	p := request.Config.Policy
	switch {
	case launch == nil:
		return nil
	case errors.Is(launch.Absent, program.ErrAbsent):
		return &runError{supervisor.NotFound, launch.Absent}
	case launch.Absent != nil:
		return &runError{supervisor.Refused, launch.Absent}
	case !p.Walled():
		return startError(errors.New("an autonomous agent is not started with no sandbox; " +
			"`cordon policy` shows what has switched that off"))
	case !p.On(policy.Guard):
		origin := p.Origin(policy.Guard)
		return startError(fmt.Errorf("an autonomous agent needs the write guard, which %s switches off", origin))
	}
	if err := c.checkAgentFiles(request.Config); err != nil {
		return err
	}
	if launch.Keyless != nil {
		return configError(launch.Keyless)
	}
	for _, warning := range launch.Warnings {
		c.warn(warning)
	}
	request.Prepare = launch.Prepare
	launch.Attend(request)
	return nil
}
