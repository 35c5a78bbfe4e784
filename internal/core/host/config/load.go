package config

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The names of the config files.
const (
	WorkspaceFile = "cordon.toml"
	UserFile      = "config.toml"
)

// Sources says which layers to stack. Any field may be empty.
type Sources struct {
	Workspace, File, Agent string
	// MCP picks the [mcp.NAME] sections, instead of Agent's.
	MCP string
	// Defaults come before the config files, and Flags after them.
	Defaults, Flags []Setting
	// Wrapped is for the calls that an installed agent hands to Cordon. The agent's own config and `cordon off`
	// then apply too.
	Wrapped bool
	// Features does not survive JSON. Whoever decodes a Sources must set it again.
	Features Features `json:"-"`
}

// Load is Sources.Load with no flags and no Features. workspace, file and agent may be empty.
func Load(host Host, workspace, file, agent string) (*Config, error) {
	return Sources{Workspace: workspace, File: file, Agent: agent}.Load(host)
}

// Load reads the config files and stacks the layers, the lowest first.
func (s Sources) Load(host Host) (*Config, error) {
	c, err := s.newConfig(host)
	if err != nil {
		return nil, err
	}
	if s.Wrapped {
		s.Defaults = append(slices.Clip(s.Defaults), AgentCooldown())
	}
	if err := c.addSettings(s.Defaults); err != nil {
		return nil, err
	}
	if err := c.loadTrusted(s.File); err != nil {
		return nil, err
	}
	c.userPolicy = c.uncapped
	if s.Wrapped && c.Agent == "opencode" {
		if err := c.loadOpenCode(); err != nil {
			return nil, err
		}
	}
	if err := c.loadWorkTrees(s.File); err != nil {
		return nil, err
	}
	if s.Wrapped {
		if err := c.loadSwitch(); err != nil {
			return nil, err
		}
	}
	return c.WithSettings(s.Flags)
}

// newConfig finds the workspace, and returns a Config that has only the built-in defaults.
func (s Sources) newConfig(host Host) (*Config, error) {
	if err := CheckName("--agent", s.Agent); err != nil {
		return nil, err
	}
	if err := CheckName("--name", s.MCP); err != nil {
		return nil, err
	}
	workspace, err := FindWorkspace(host, s.Workspace)
	if err != nil {
		return nil, err
	}
	c := &Config{
		Host: host, Workspace: workspace, Origin: workspace, Agent: s.Agent,
		uncapped: policy.Defaults(), features: s.Features,
	}
	if s.MCP != "" {
		c.Agent = policy.MCPPrefix + s.MCP
	}
	c.formerGrants = sync.OnceValue(c.findFormerGrants)
	return c, nil
}

// CheckName returns an error if name cannot be the name of an agent or an MCP server. flag is where it was given.
func CheckName(flag, name string) error {
	if len(name) > 64 || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return fmt.Errorf("%s: %q is not a name; use up to 64 letters, digits, - and _", flag, name)
	}
	return nil
}

// loadTrusted adds the administrator's file, the user's file, and the file named with --config. The agent's
// sections of all three come after their general settings.
func (c *Config) loadTrusted(named string) error {
	var files []*policy.File
	for _, dir := range []string{c.Host.AdminDir, c.Host.ConfigDir()} {
		if dir == "" {
			continue
		}
		file, err := c.read(path.Join(dir, UserFile), policy.Parse)
		if hostfs.IsAbsent(err) {
			continue
		}
		if err == nil && dir == c.Host.AdminDir {
			err = c.setCeiling(file)
		}
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	if named != "" {
		file, err := c.read(named, c.features.parseNamedFile)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	for _, file := range files {
		c.uncapped = c.uncapped.Trusted(&file.Layer)
	}
	for _, file := range files {
		c.uncapped = c.uncapped.Trusted(&file.Agent)
		c.Profiles = append(c.Profiles, file.Profile)
	}
	return nil
}

func (c *Config) setCeiling(file *policy.File) error {
	c.ceiling = []*policy.Layer{&file.Layer, &file.Agent}
	alone := policy.Defaults().Trusted(file.Flat())
	if alone.On(policy.WorkspaceWritable) {
		return nil
	}
	// A later write grant would override workspace_writable = false, but it cannot override a denial.
	return file.Set(c.Base(), policy.DenyWrite.String(), ".", alone.Origin(policy.WorkspaceWritable))
}

// loadWorkTrees adds the workspace's cordon.toml, after those of the work trees around it. The outer files must
// restrict too, because a command can make any subfolder a work tree. The file named with --config is skipped.
func (c *Config) loadWorkTrees(named string) error {
	c.workTrees = append(enclosingWorkTrees(c.Host, c.Workspace), c.Workspace)
	for _, dir := range c.workTrees {
		own := path.Join(dir, WorkspaceFile)
		if named != "" && hostfs.Resolve(c.Host.Abs(named)).Path == hostfs.Resolve(own).Path {
			continue
		}
		if err := c.loadWorkspaceFile(dir, WorkspaceFile, policy.Parse); err != nil {
			return err
		}
	}
	return nil
}

// read parses a trusted file, and notes it in c.Files.
func (c *Config) read(name string, parse policy.Parser) (*policy.File, error) {
	data, err := hostfs.ReadFile(c.Host.Abs(name), policy.MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read config: %w", err)
	}
	c.Files = append(c.Files, c.Host.Abs(name))
	return parse(name, data, c.Base(), c.Agent)
}

// loadWorkspaceFile adds a file that a command could have written. It may grant access only if the user has approved
// it. The file is read once, so that the bytes that are checked are the bytes that are used.
func (c *Config) loadWorkspaceFile(dir, name string, parse policy.Parser) error {
	data, err := hostfs.ReadBeneath(dir, name, policy.MaxFileSize)
	if hostfs.IsAbsent(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read config: %w; it must be a plain file within the workspace", err)
	}
	base := c.Base()
	base.Workspace = dir
	file, err := parse(path.Join(dir, name), data, base, c.Agent)
	if err != nil || file == nil {
		return err
	}
	if members := file.Profile.Members; len(members) > 0 {
		file.Warn(fmt.Sprintf("%s: %s is ignored, as a workspace cannot change an agent's profile; "+
			"move it to your own config", file.Profile.Origin(members[0].Line), members[0].Name))
	}
	if dir != c.Workspace {
		return c.addUntrusted(file, "`cordon trust` approves it only for its own workspace; pass it with --config")
	}
	trusted, doubt := approvals.Open(c.Host.StateDir(), dir).Vouch(name, data, c.survey)
	switch {
	case trusted:
		c.uncapped = c.uncapped.Trusted(&file.Layer).Trusted(&file.Agent)
		return nil
	case errors.Is(doubt, errNoSurvey):
		return fmt.Errorf("%s: %w", file.Source, doubt)
	case doubt != nil:
		return c.addUntrusted(file, doubt.Error()+"; approve that with `cordon trust`")
	}
	return c.addUntrusted(file, "")
}

// addUntrusted adds the parts of a file that restrict. advice says how to have the rest apply, or is "" for the
// usual advice.
func (c *Config) addUntrusted(file *policy.File, advice string) (err error) {
	layer := file.Flat()
	layer.Advice = advice
	c.uncapped, err = c.uncapped.Untrusted(layer)
	return err
}

func (c *Config) survey(approved []approvals.Version) error {
	if c.features.Survey == nil {
		return errNoSurvey
	}
	return c.features.Survey(c.Host, c.Workspace, approved)
}
