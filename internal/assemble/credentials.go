package assemble

import (
	"errors"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/advice"
	"github.com/cordon/cordon/internal/feature/credentials"
)

// openSecrets connects credentials and stored secrets, and with them the gateway's interception and the cooldown.
func openSecrets(c *config.Config, b backend.Backend) (supervisor.Secrets, error) {
	vault, err := credentials.Open(c, b.Name() != policy.None)
	if _, isMistake := errors.AsType[credentials.ConfigError](err); isMistake {
		err = &supervisor.Failure{Status: supervisor.BadConfig, Err: err}
	}
	return supervisor.Secrets{
		Config: vault.Config, Inside: vault.Inside, Warnings: vault.Warnings, Values: vault.Values,
		Intercept: vault.Intercept, NewAdviser: advice.Placeholders(vault.Databases),
	}, err
}
