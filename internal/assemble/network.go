package assemble

import (
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/cooldown"
	"github.com/cordon/cordon/internal/feature/intercept"
	"github.com/cordon/cordon/internal/feature/presets"
)

// NewClient returns a client that makes requests from the host, under the network policy of c.
func NewClient(c *config.Config) (*intercept.Client, error) {
	if c.Presets == nil {
		c = presets.Expand(c) // the cooldown needs the registries too
	}
	options, err := Supervisor().ClientOptions(c)
	if err != nil {
		return nil, err
	}
	return intercept.NewClient(options, cooldown.ForConfig(c))
}
