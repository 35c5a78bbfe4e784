package wrap

import (
	"cmp"
	"fmt"

	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/wrapswitch"
)

// State says whether installed agents' calls run in a sandbox.
type State string

// The states, which are also the names of the subcommands that set them.
const (
	On  State = "on"
	Off State = "off"
)

// Switch sets the state for the project around a folder, or with "" for all projects. It returns the project's path.
func Switch(dir string, state State) (project string, err error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return "", err
	}
	if dir != "" {
		project, err = config.FindWorkspace(host, dir)
		if err != nil {
			return "", err
		}
		// The agent's project is the whole work tree.
		host.Dir = project
		if top, err := config.FindWorkspace(host, ""); err == nil {
			project = top
		}
	}
	in, err := Open(host, "")
	if err != nil {
		return "", exit.Failed(err)
	}
	return project, exit.Failed(in.setState(project, state))
}

// setState fails if the administrator's config would overrule the switch.
func (in *Install) setState(workspace string, state State) error {
	if state == Off {
		off := config.Setting{Key: policy.Mode.String(), Values: []string{"disabled"}}
		sources := config.Sources{Workspace: cmp.Or(workspace, "/"), Agent: in.Agent, Flags: []config.Setting{off}}
		if c, err := settings.Load(in.Host, sources); err == nil && c.Policy.Text(policy.Mode) != "disabled" {
			return fmt.Errorf("the sandbox stays on, as %s requires", c.Policy.Origin(policy.Mode))
		}
	}
	if state == On {
		return wrapswitch.Set(in.Host, workspace, config.SwitchOn)
	}
	return wrapswitch.Set(in.Host, workspace, config.SwitchOff)
}

// IsOffEverywhere reports whether `cordon off` is in force for all projects.
func (in *Install) IsOffEverywhere() bool {
	return wrapswitch.Get(in.Host, wrapswitch.Everywhere) == config.SwitchOff
}
