package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strings"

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

// switchDir is in the state directory. Its last name is the format's version.
const switchDir = "switch/v1"

// switchFile names the file that holds "on" or "off" for a workspace. The workspace "" stands for all.
func switchFile(workspace string) string {
	if workspace == "" {
		return "all"
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(workspace)))
}

// Switch turns the wrapping of agents' calls on or off in a workspace. If workspace is "", it does so everywhere, and
// forgets what was set for single workspaces.
func Switch(host Host, workspace string, on bool) error {
	if host.StateDir() == "" {
		return errors.New("set HOME or XDG_STATE_HOME to say where that is kept")
	}
	dir := hostfs.Resolve(path.Join(host.StateDir(), switchDir)).Path
	unlock, err := hostfs.Lock(dir)
	if err != nil {
		return err
	}
	defer unlock()
	entries, _, _ := hostfs.List(dir, 0)
	for _, entry := range entries {
		if workspace == "" && len(entry.Name()) == 2*sha256.Size {
			err = errors.Join(err, hostfs.RemoveAll(path.Join(dir, entry.Name())))
		}
	}
	word := "off\n"
	if on {
		word = "on\n"
	}
	return errors.Join(err, hostfs.WriteState(path.Join(dir, switchFile(workspace)), []byte(word)))
}

// Switched returns "on", "off", or "" if Switch was never used. "on" also holds in the subfolders of its workspace,
// because a command can make a subfolder a workspace of its own.
func Switched(host Host, workspace string) string {
	stateOf := func(dir string) string {
		data, _ := hostfs.ReadFile(path.Join(host.StateDir(), switchDir, switchFile(dir)), 16)
		return strings.TrimSpace(string(data))
	}
	if host.StateDir() == "" {
		return ""
	}
	if own := stateOf(workspace); own != "" {
		return own
	}
	all := stateOf("")
	for dir := workspace; all != "on" && len(dir) > 1; {
		dir = path.Dir(dir)
		if stateOf(dir) == "on" {
			return "on"
		}
	}
	return all
}

// loadSwitch sets the mode as `cordon on` or `cordon off` asked.
func (c *Config) loadSwitch() error {
	state := Switched(c.Host, c.Workspace)
	mode := "enabled"
	if state == "off" {
		mode = "disabled"
	} else if state == "" || c.uncapped.Text(policy.Mode) == mode {
		return nil
	}
	return c.addSettings([]Setting{{Key: policy.Mode.String(), Values: []string{mode}, Origin: "cordon " + state}})
}
