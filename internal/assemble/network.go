package assemble

import (
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/cooldown"
	"github.com/cordon/cordon/internal/feature/presets"
)

// NewClient returns a client that makes requests from the host under a config's network rules.
func NewClient(c *config.Config) (*gateway.Client, error) {
	if c.Presets == nil {
		c = presets.Expand(c)
	}
	options, err := Supervisor().ClientOptions(c)
	if err != nil {
		return nil, err
	}
	options.Cooldown = newCooldown(c)
	return gateway.NewClient(options), nil
}

func newCooldown(c *config.Config) *cooldown.Guard {
	return cooldown.New(c.Policy, func() []policy.Registry { return presets.Mirrors(c) })
}
