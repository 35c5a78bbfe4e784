package config

import (
	"cmp"
	"slices"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Config is a policy, with the host and the workspace that it was loaded for. It is immutable.
type Config struct {
	Host      Host
	Workspace string
	// Origin is the workspace whose home and records a run uses. It differs in a worktree made for the run.
	Origin string
	// Agent is an agent's name, or policy.MCPPrefix and an MCP server's name, or "".
	Agent string
	// Files are the trusted config files that were read.
	Files  []string
	Policy *policy.Policy
	// Presets holds the presets that the policy allows, unless it is offline. It is nil until feature/presets has
	// expanded the policy, and again after any further layer. Under other names, it has only a tool's settings.
	Presets map[string]Preset
	// ToolRoots holds the files of root certificates that the settings of tools such as npm name, by the variable that
	// tells the tool the same. feature/presets sets it.
	ToolRoots map[string]string
	// ClientRoots lists more files for Roots. It is set only where the gateway speaks TLS in a client's place.
	ClientRoots []string

	// Profiles has what the trusted files say of Agent itself.
	Profiles []policy.Profile
	// Launch is nil unless a whole agent is to run.
	Launch *Launch

	// uncapped is Policy before the ceiling is applied. New layers go on top of it.
	uncapped *policy.Policy
	// userPolicy is uncapped as it was before the workspace's files and the flags.
	userPolicy *policy.Policy
	// ceiling holds the administrator's layers.
	ceiling []*policy.Layer
	// workTrees are the git work trees that enclose Origin, outermost first, and then Origin.
	workTrees []string
	// formerGrants returns the write grants of every cordon.toml that was ever approved.
	formerGrants func() []policy.Entry
	features     Features
}

// Setting gives values to one key, as a flag does.
type Setting struct {
	Key    string
	Values []string
	Origin string
}

// AgentCooldown is the default cooldown for a whole agent, and for its wrapped calls.
func AgentCooldown() Setting {
	return Setting{Key: policy.Cooldown.String(), Values: []string{"14"}, Origin: paths.AgentOrigin}
}

// WithSettings returns c with the settings as one more trusted layer, still under the ceiling.
func (c *Config) WithSettings(settings []Setting) (*Config, error) {
	next := *c
	if err := next.addSettings(settings); err != nil {
		return nil, err
	}
	next.applyCeiling()
	return &next, nil
}

func (c *Config) addSettings(settings []Setting) error {
	layer, err := c.Layer(settings)
	if err == nil && len(settings) > 0 {
		c.uncapped = c.uncapped.Trusted(layer)
	}
	return err
}

// Layer parses settings into a layer.
func (c *Config) Layer(settings []Setting) (*policy.Layer, error) {
	layer := new(policy.Layer)
	for _, setting := range settings {
		for _, value := range setting.Values {
			origin := cmp.Or(setting.Origin, "the host program")
			if err := layer.Set(c.Base(), setting.Key, value, origin); err != nil {
				return nil, err
			}
		}
	}
	return layer, nil
}

// Narrowed returns c with the parts of a layer that restrict, and names the parts that it ignored.
func (c *Config) Narrowed(layer *policy.Layer) (_ *Config, ignored []string, err error) {
	next := *c
	if next.uncapped, ignored, err = c.uncapped.Narrowed(layer); err != nil {
		return nil, nil, err
	}
	next.applyCeiling()
	return &next, ignored, nil
}

// SameSettings reports whether two loads of the same Sources would give the same walls.
func (c *Config) SameSettings(other *Config) bool {
	hasSameNames := slices.Equal(c.ProjectNames(), other.ProjectNames())
	return hasSameNames && slices.Equal(c.Files, other.Files) && c.Policy.SameSettings(other.Policy)
}

// Base returns what the paths in a layer are measured from.
func (c *Config) Base() policy.Base {
	return policy.Base{Workspace: c.Workspace, Home: c.Host.Home, Dir: c.Host.Dir}
}

// With returns c with one more trusted layer, still under the ceiling.
func (c *Config) With(layer *policy.Layer) *Config {
	next := *c
	next.uncapped = c.uncapped.Trusted(layer)
	next.applyCeiling()
	return &next
}

// MovedTo returns c for a copy of its workspace.
func (c *Config) MovedTo(workspace string) *Config {
	next := *c
	next.Workspace = workspace
	next.Host.Dir = workspace
	if paths.Within(c.Host.Dir, c.Workspace) {
		dir := hostfs.Resolve(workspace + c.Host.Dir[len(c.Workspace):])
		if dir.Mode.IsDir() && len(dir.Links) == 0 {
			next.Host.Dir = dir.Path
		}
	}
	next.uncapped = c.uncapped.Moved(c.Workspace, workspace)
	next.applyCeiling()
	return &next
}

// Unlimited returns c with no resource limit but the ceiling's.
func (c *Config) Unlimited() *Config {
	next := *c
	next.uncapped = c.uncapped.Unlimited()
	next.applyCeiling()
	return &next
}

// applyCeiling makes Policy anew from uncapped, whose presets are not expanded.
func (c *Config) applyCeiling() {
	c.Presets = nil
	c.Policy = c.uncapped
	for _, layer := range c.ceiling {
		c.Policy = c.Policy.WithCeiling(layer)
	}
}

// OwnPolicy returns the policy without the workspace's files and without the flags.
func (c *Config) OwnPolicy() *policy.Policy {
	p := c.userPolicy
	for _, layer := range c.ceiling {
		p = p.WithCeiling(layer)
	}
	return p
}

// Ceiling returns the policy that the administrator's file gives by itself.
func (c *Config) Ceiling() *policy.Policy {
	p := policy.Defaults()
	for _, layer := range c.ceiling {
		p = p.Trusted(layer)
	}
	return p
}

// StartDir returns where a command starts.
func (c *Config) StartDir() string {
	if paths.Within(c.Host.Dir, c.Workspace) {
		return c.Host.Dir
	}
	return c.Workspace
}
