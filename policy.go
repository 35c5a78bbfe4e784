package cordon

import (
	"sync"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/presets"
)

// Options say which policy to load. The zero value loads the one that
// `cordon run` would use in the current directory.
type Options struct {
	// Dir stands in for the current directory.
	Dir string
	// Workspace is the writable folder. By default it is the top of the git
	// work tree around Dir, else Dir.
	Workspace string
	// ConfigFile is one more trusted layer, as for --config.
	ConfigFile string
	// Agent picks the [agents.NAME] sections and a private home, as for --agent.
	Agent string
	// Wrapped gives the policy of that agent's calls under `cordon install`, to which
	// `cordon off` and OpenCode's experimental.sandbox apply too.
	Wrapped bool
}

// Policy is what commands may do in one workspace. It is immutable, and safe
// for concurrent use.
type Policy struct {
	configHolder //nolint:unused // config.Wrap and config.Unwrap use it

	compile sync.Once
	rules   *commandrules.Rules
}

// configHolder gives the embedded field an unexported name, which keeps it out of the public API.
type configHolder = config.Holder //nolint:unused // Policy embeds it

// newPolicy returns the Policy for a loaded config.
func newPolicy(c *config.Config) *Policy { return config.Wrap[Policy](c) }

// loaded returns the config behind the policy.
func (p *Policy) loaded() *config.Config { return config.Unwrap(p) }

// Load reads the config files and this process's environment.
func Load(options Options) (*Policy, error) {
	host, err := config.CurrentHost(options.Dir)
	if err != nil {
		return nil, configError(err)
	}
	sources := config.Sources{
		Workspace: options.Workspace, File: options.ConfigFile, Agent: options.Agent, Wrapped: options.Wrapped,
		Features: assemble.ConfigFeatures(),
	}
	loaded, err := sources.Load(host)
	if err != nil {
		return nil, configError(err)
	}
	return newPolicy(loaded), nil
}

// Setting gives values to one config key.
type Setting struct {
	// Key is a dotted name from the config file, such as "network.allow".
	Key string
	// Values are written as for the key's flag: "4g", "true", "NAME=VALUE".
	Values []string
	// Origin names the source in errors, hints and descriptions.
	Origin string
}

// Set returns a Setting.
func Set(key string, values ...string) Setting { return Setting{Key: key, Values: values} }

// With returns the policy with the settings as one more trusted layer. They
// cannot lift a denial, or pass the administrator's ceiling.
func (p *Policy) With(settings ...Setting) (*Policy, error) {
	next, err := p.loaded().WithSettings(configSettings(settings))
	if err != nil {
		return nil, configError(err)
	}
	return newPolicy(next), nil
}

func configSettings(settings []Setting) (converted []config.Setting) {
	for _, setting := range settings {
		converted = append(converted, config.Setting(setting))
	}
	return converted
}

// Workspace returns the workspace's real path.
func (p *Policy) Workspace() string { return p.loaded().Workspace }

// Warnings name the settings that were ignored or overruled. Their text is not escaped.
func (p *Policy) Warnings() []string { return presets.Expand(p.loaded()).Policy.Warnings() }

// openOutput opens a file for Cordon to write, and follows no link that a command could have made.
func (p *Policy) openOutput(name string) (*hostfs.Output, error) {
	c := p.loaded()
	isHostile := func(link string) bool { return c.IsWritable(link) || c.WasWritable(link) }
	return hostfs.OpenOutput(c.Host.Abs(name), isHostile)
}
