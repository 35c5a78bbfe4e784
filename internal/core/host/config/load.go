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
	// MCP, in the place of Agent, picks the [mcp.NAME] sections.
	MCP string
	// Defaults lie under the config files, and Flags over them.
	Defaults, Flags []Setting
	// Wrapped is for an agent's wrapped calls, to which its own config and `cordon off` apply.
	Wrapped bool
	// Features does not survive JSON. Whoever decodes a Sources must set it again.
	Features Features `json:"-"`
}

// Load stacks every layer but the flags. workspace, file and agent may be empty.
func Load(host Host, workspace, file, agent string) (*Config, error) {
	return Sources{Workspace: workspace, File: file, Agent: agent}.Load(host)
}

// Load reads the files, and stacks the layers.
func (s Sources) Load(host Host) (*Config, error) {
	workspace, file, agent := s.Workspace, s.File, s.Agent
	if err := CheckName("--agent", agent); err != nil {
		return nil, err
	} else if err := CheckName("--name", s.MCP); err != nil {
		return nil, err
	} else if s.MCP != "" {
		agent = policy.MCPPrefix + s.MCP
	}
	workspace, err := FindWorkspace(host, workspace)
	if err != nil {
		return nil, err
	}
	c := &Config{Host: host, Workspace: workspace, Origin: workspace, Agent: agent, unbound: policy.Defaults()}
	c.features = s.Features
	if c.features.Survey == nil && c.features.ParseForeign == nil {
		c.features = oldFeatures()
	}
	c.formerGrants = sync.OnceValue(c.findFormerGrants)
	if s.Wrapped {
		s.Defaults = append(slices.Clip(s.Defaults), AgentCooldown())
	}
	if err := c.stack(s.Defaults); err != nil {
		return nil, err
	} else if err := c.loadTrusted(file); err != nil {
		return nil, err
	}
	if c.own = c.unbound; s.Wrapped && agent == "opencode" {
		if err := c.loadOpenCode(); err != nil {
			return nil, err
		}
	}
	// A command can make any folder a work tree, so the files of those around it bind too.
	c.workTrees = append(enclosingWorkTrees(host, workspace), workspace)
	for _, dir := range c.workTrees {
		if file == "" || hostfs.Resolve(host.Abs(file)).Path != hostfs.Resolve(path.Join(dir, WorkspaceFile)).Path {
			if err := c.loadWorkspaceFile(dir, WorkspaceFile, policy.Parse); err != nil {
				return nil, err
			}
		}
	}
	if s.Wrapped {
		if err := c.loadSwitch(); err != nil {
			return nil, err
		}
	}
	return c.Setting(s.Flags)
}

// CheckName takes that of an agent or an MCP server, and the flag that gave it.
func CheckName(flag, name string) error {
	if len(name) > 64 || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return fmt.Errorf("%s: %q is not a name; use up to 64 letters, digits, - and _", flag, name)
	}
	return nil
}

func (c *Config) loadTrusted(named string) error {
	var files []*policy.File
	for _, dir := range []string{c.Host.AdminDir, c.Host.ConfigDir()} {
		if dir == "" {
			continue
		}
		file, err := c.read(path.Join(dir, UserFile), policy.Parse)
		if hostfs.IsAbsent(err) {
			continue
		} else if err != nil {
			return err
		}
		if files = append(files, file); dir == c.Host.AdminDir {
			c.ceiling = []*policy.Layer{&file.Layer, &file.Agent}
			// A later write grant would lift the switch, but not a denial.
			if own := policy.Defaults().Trusted(file.Flat()); !own.On(policy.WorkspaceWritable) {
				if err := file.Set(c.Base(), policy.DenyWrite.String(), ".", own.Origin(policy.WorkspaceWritable)); err != nil {
					return err
				}
			}
		}
	}
	if named != "" {
		file, err := c.read(named, c.features.parseNamedFile)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	for _, file := range files {
		c.unbound = c.unbound.Trusted(&file.Layer)
	}
	for _, file := range files {
		c.unbound = c.unbound.Trusted(&file.Agent)
	}
	return nil
}

func (c *Config) read(name string, parse policy.Parser) (*policy.File, error) {
	data, err := hostfs.ReadFile(c.Host.Abs(name), policy.MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read config: %w", err)
	}
	c.Files = append(c.Files, c.Host.Abs(name))
	return parse(name, data, c.Base(), c.Agent)
}

// loadWorkspaceFile reads it once, so that the bytes that are checked are the ones that are used.
func (c *Config) loadWorkspaceFile(dir, name string, parse policy.Parser) error {
	data, err := hostfs.ReadBeneath(dir, name, policy.MaxFileSize)
	if hostfs.IsAbsent(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot read config: %w; it must be a plain file within the workspace", err)
	}
	base := c.Base()
	base.Workspace = dir
	file, err := parse(path.Join(dir, name), data, base, c.Agent)
	if err != nil || file == nil {
		return err
	}
	if dir != c.Workspace {
		return c.addUntrusted(file, "`cordon trust` approves it only for its own workspace; pass it with --config")
	}
	trusted, doubt := approvals.Open(c.Host.StateDir(), dir).Vouch(name, data, c.survey)
	switch {
	case trusted:
		c.unbound = c.unbound.Trusted(&file.Layer).Trusted(&file.Agent)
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
	c.unbound, err = c.unbound.Untrusted(layer)
	return err
}

func (c *Config) survey(approved []approvals.Version) error {
	if c.features.Survey == nil {
		return errNoSurvey
	}
	return c.features.Survey(c.Host, c.Workspace, approved)
}
