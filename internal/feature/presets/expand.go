// Package presets finds the servers that a preset such as @npm stands for, in the user's own settings, and what
// tools in the sandbox need to use them. It passes on no token or password.
//
// Start at Expand. finder.go has what the presets share, and each package manager has a file of its own.
package presets

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Expand returns c with the hosts of its presets. Call it after the last layer: it may run a tool on the host,
// and a later layer could make the tool's folder writable.
func Expand(c *config.Config) *config.Config {
	next := *c
	next.Presets = map[string]config.Preset{}
	next.Policy = c.Policy.Expand(func(key policy.Key, name string) ([]policy.Site, []string) {
		found := NewFinder(c).Find(name)
		if key == policy.Allow && !c.Policy.On(policy.Offline) {
			next.Presets[name] = found.Preset
		}
		// The defaults for agents name every registry, and few users have every tool. So a missing tool is worth
		// a warning only if the user asked for its preset.
		isFromUser := func(e policy.Entry) bool { return e.Text == name && e.Origin != paths.AgentOrigin }
		if found.LacksTool && !slices.ContainsFunc(c.Policy.Entries(key), isFromUser) {
			return found.Sites, nil
		}
		return found.Sites, found.Warnings
	})
	if len(c.Policy.Entries(policy.Allow))+len(c.Policy.Entries(policy.HostPorts)) > 0 {
		next.ToolRoots = NewFinder(c).Roots()
	}
	for _, tool := range cachingTools {
		if _, isAllowed := next.Presets[tool.preset]; !isAllowed && tool.isUsed(c) {
			next.Presets["settings of "+tool.preset] = config.Preset{Home: NewFinder(c).Find(tool.preset).Home}
		}
	}
	return &next
}

// cachingTool uses a file in its cache only if it knows the mirror that the file came from. So it needs the user's
// settings even where it has no network.
type cachingTool struct{ preset, variable, inHome, markers string }

var cachingTools = []cachingTool{
	{"@maven", "", mavenFile, "pom.xml mvnw"},
	{
		"@gradle", "GRADLE_USER_HOME", ".gradle",
		"gradlew build.gradle build.gradle.kts settings.gradle settings.gradle.kts",
	},
}

// isUsed reports whether the project is the tool's, and the user has settings for it that the policy does not deny.
func (t cachingTool) isUsed(c *config.Config) bool {
	own := c.Host.PathVariable(t.variable, t.inHome)
	isDenied := func(e policy.Entry) bool { return e.Path().Covers(own) || paths.Within(e.Path().Root, own) }
	if own == "" || hostfs.Lstat(own).Mode == 0 || slices.ContainsFunc(c.Policy.Entries(policy.DenyRead), isDenied) {
		return false
	}
	return slices.ContainsFunc(strings.Fields(t.markers), func(name string) bool {
		return hostfs.Lstat(c.Workspace+"/"+name).Mode != 0 || hostfs.Lstat(c.StartDir()+"/"+name).Mode != 0
	})
}

// Mirrors returns the registries in the user's own settings, whether or not a preset allows them.
func Mirrors(c *config.Config) (mirrors []policy.Registry) {
	// A mirror within one of the administrator's registries is left out, as it would take over some of its paths.
	administrators := c.Ceiling().Registries()
	for _, kind := range policy.RegistryKinds {
		preset, isKnown := c.Presets["@"+kind]
		if !isKnown {
			preset = NewFinder(c).Find("@" + kind).Preset
		}
		for _, address := range preset.Indexes {
			mirror, err := policy.ParseRegistry(kind, address)
			if err == nil && !slices.ContainsFunc(administrators, mirror.IsWithin) {
				mirrors = append(mirrors, mirror)
			}
		}
	}
	return mirrors
}
