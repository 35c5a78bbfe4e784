package config

import (
	"cmp"
	"slices"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Config is a policy with the places that it was made for. It is immutable.
type Config struct {
	Host      Host
	Workspace string
	// Origin is the workspace whose home and records a run uses. It differs in a worktree made for the run.
	Origin string
	// Agent may also be policy.MCPPrefix and a server's name.
	Agent string
	// Files are the trusted config files that were read.
	Files  []string
	Policy *policy.Policy
	// Presets holds the presets that the policy allows, unless it is offline. It is nil until feature/presets has
	// expanded the policy, and again after any further layer.
	Presets map[string]Preset

	// Launch is nil unless a whole agent is to run.
	Launch *Launch

	unbound *policy.Policy
	// own is as unbound was before any workspace or flag.
	own     *policy.Policy
	ceiling []*policy.Layer
	// workTrees are the first workspace and those around it.
	workTrees    []string
	formerGrants func() []policy.Entry
	features     Features
}

// Launch is what a whole agent's sandbox has beyond the policy.
type Launch struct {
	// Home is the real path of the folder that is its home.
	Home string
	// Files has the text of each read-only file that only the sandbox has, by its path.
	Files map[string]string
}

// Setting gives values to one key, as a flag does.
type Setting struct {
	Key    string
	Values []string
	Origin string
}

// AgentCooldown is the default for a whole agent, and for an agent's wrapped calls.
func AgentCooldown() Setting {
	return Setting{Key: policy.Cooldown.String(), Values: []string{"14"}, Origin: paths.AgentOrigin}
}

// Setting returns c with one more trusted layer, still under the ceiling.
func (c *Config) Setting(settings []Setting) (*Config, error) {
	next := *c
	if err := next.stack(settings); err != nil {
		return nil, err
	}
	next.bind()
	return &next, nil
}

func (c *Config) stack(settings []Setting) error {
	layer, err := c.Layer(settings)
	if err == nil && len(settings) > 0 {
		c.unbound = c.unbound.Trusted(layer)
	}
	return err
}

// Layer parses settings.
func (c *Config) Layer(settings []Setting) (*policy.Layer, error) {
	layer := new(policy.Layer)
	for _, setting := range settings {
		for _, value := range setting.Values {
			if err := layer.Set(c.Base(), setting.Key, value, cmp.Or(setting.Origin, "the host program")); err != nil {
				return nil, err
			}
		}
	}
	return layer, nil
}

// Narrowed returns c with the parts of a layer that restrict, and names the others.
func (c *Config) Narrowed(layer *policy.Layer) (_ *Config, ignored []string, err error) {
	next := *c
	if next.unbound, ignored, err = c.unbound.Narrowed(layer); err != nil {
		return nil, nil, err
	}
	next.bind()
	return &next, ignored, nil
}

// IsLike reports whether two loads of the same Sources would give the same walls.
func (c *Config) IsLike(other *Config) bool {
	return slices.Equal(c.Files, other.Files) && c.Policy.IsLike(other.Policy)
}

// Base returns what the paths in a layer are measured from.
func (c *Config) Base() policy.Base {
	return policy.Base{Workspace: c.Workspace, Home: c.Host.Home, Dir: c.Host.Dir}
}

// With returns c with one more trusted layer, still under the ceiling.
func (c *Config) With(layer *policy.Layer) *Config {
	next := *c
	next.unbound = c.unbound.Trusted(layer)
	next.bind()
	return &next
}

// MovedTo returns c for a copy of its workspace.
func (c *Config) MovedTo(workspace string) *Config {
	next := *c
	next.Workspace, next.Host.Dir = workspace, workspace
	if paths.Within(c.Host.Dir, c.Workspace) {
		if dir := hostfs.Resolve(workspace + c.Host.Dir[len(c.Workspace):]); dir.Mode.IsDir() && len(dir.Links) == 0 {
			next.Host.Dir = dir.Path
		}
	}
	next.unbound = c.unbound.Moved(c.Workspace, workspace)
	next.bind()
	return &next
}

// Unlimited returns c with no resource limit but the ceiling's.
func (c *Config) Unlimited() *Config {
	next := *c
	next.unbound = c.unbound.Unlimited()
	next.bind()
	return &next
}

func (c *Config) bind() {
	c.Presets = nil
	c.Policy = c.unbound
	for _, layer := range c.ceiling {
		c.Policy = c.Policy.Bound(layer)
	}
}

// OwnPolicy is what the user's and the administrator's files say alone.
func (c *Config) OwnPolicy() *policy.Policy {
	p := c.own
	for _, layer := range c.ceiling {
		p = p.Bound(layer)
	}
	return p
}

// Ceiling is what the administrator's file says alone.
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
