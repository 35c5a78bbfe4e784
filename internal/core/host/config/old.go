package config

import (
	"slices"

	"github.com/cordon/cordon/internal/core/host/config/oldpresets"
	"github.com/cordon/cordon/internal/core/host/policy"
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
	return Features{formats.Parse, formats.ParseOpenCode, trust.Survey, func(c *Config, program string) GoSettings {
		return GoSettings(c.Registries().Go(program))
	}}
}
