package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config/oldpresets"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/formats"
	"github.com/cordon/cordon/internal/feature/trust"
)

// WithPresets returns c with the hosts of its presets. That may run a tool, so
// it must wait for the last layer, which could make the tool's folder writable.
func (c *Config) WithPresets() *Config {
	next := *c
	next.Presets = map[string]Preset{}
	next.Policy = c.Policy.Expand(func(key policy.Key, name string) ([]policy.Site, []string) {
		preset := c.Registries().Find(name)
		if key == policy.Allow && !c.Policy.On(policy.Offline) {
			next.Presets[name] = Preset{preset.Indexes, preset.Env, preset.Files, preset.Git}
		}
		// The agents' default names every registry, and few users have every tool.
		isAsked := func(e policy.Entry) bool { return e.Text == name && e.Origin != paths.AgentOrigin }
		if preset.LacksTool && !slices.ContainsFunc(c.Policy.Entries(key), isAsked) {
			return preset.Sites, nil
		}
		return preset.Sites, preset.Warnings
	})
	return &next
}

// Registries finds the user's own.
func (c *Config) Registries() oldpresets.Finder {
	return oldpresets.Finder{Host: c.Host, Workspace: c.Workspace, IsHostile: c.HostileTest()}
}

// Mirrors returns the registries of the user's own settings, allowed by a preset or not.
func (c *Config) Mirrors() (mirrors []policy.Registry) {
	// Another registry within one of the administrator's would take some of its paths.
	named := c.Ceiling().Registries()
	for _, kind := range policy.RegistryKinds {
		preset, isKnown := c.Presets["@"+kind]
		if !isKnown {
			preset.Indexes = c.Registries().Find("@" + kind).Indexes
		}
		for _, address := range preset.Indexes {
			if mirror, err := policy.ParseRegistry(kind, address); err == nil && !slices.ContainsFunc(named, mirror.IsWithin) {
				mirrors = append(mirrors, mirror)
			}
		}
	}
	return mirrors
}

func oldFeatures() Features {
	return Features{formats.Parse, formats.ParseOpenCode, nil, trust.Survey, func(c *Config, program string) GoSettings {
		return GoSettings(c.Registries().Go(program))
	}}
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
