package assemble

import (
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/config"
)

// BackendNames lists this system's backends, the usual one first.
func BackendNames() []string { return backend.Names }

// Backend returns the backend that has one of BackendNames.
func Backend(c *config.Config, name string) backend.Backend { return backend.Named(c, name) }
