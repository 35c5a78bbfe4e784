package config

import (
	"path"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// OpenCodeFiles are the names of OpenCode's config in one folder, in the order that it reads them.
var OpenCodeFiles = []string{"opencode.json", "opencode.jsonc"}

// loadOpenCode adds the sandbox settings in OpenCode's own config: the user's, and then the workspace's.
func (c *Config) loadOpenCode() error {
	parse := c.features.ParseOpenCode
	if parse == nil {
		return errNoOpenCode
	}
	for _, name := range OpenCodeFiles {
		file, err := c.read(path.Join(c.Host.XDG("CONFIG", "opencode"), name), parse)
		if err != nil && !hostfs.IsAbsent(err) {
			return err
		}
		if file != nil {
			c.uncapped = c.uncapped.Trusted(&file.Layer)
		}
	}
	for _, folder := range []string{"", ".opencode"} {
		for _, name := range OpenCodeFiles {
			if err := c.loadWorkspaceFile(c.Workspace, path.Join(folder, name), parse); err != nil {
				return err
			}
		}
	}
	return nil
}

// SwitchState is what `cordon on` or `cordon off` has set for an agent's wrapped calls.
type SwitchState string

// The states, as feature/wrapswitch stores them.
const (
	SwitchUnset SwitchState = ""
	SwitchOn    SwitchState = "on"
	SwitchOff   SwitchState = "off"
)

// loadSwitch sets the mode as `cordon on` or `cordon off` asked.
func (c *Config) loadSwitch() error {
	if c.features.Switch == nil {
		return errNoSwitch
	}
	state := c.features.Switch(c.Host, c.Workspace)
	mode := "enabled"
	if state == SwitchOff {
		mode = "disabled"
	} else if state == SwitchUnset || c.uncapped.Text(policy.Mode) == mode {
		return nil
	}
	origin := "cordon " + string(state)
	return c.addSettings([]Setting{{Key: policy.Mode.String(), Values: []string{mode}, Origin: origin}})
}
