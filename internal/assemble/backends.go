package assemble

import (
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/config"
)

// catalog implements backend.Catalog. Each system has its own methods.
type catalog struct{}

// BackendNames lists this system's backends, the usual one first.
func BackendNames() []string { return catalog{}.Names() }

// Backend returns the backend that has one of BackendNames.
func Backend(c *config.Config, name string) backend.Backend { return catalog{}.Named(c, name) }
