package assemble

import (
	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/core/host/supervisor"
)

// UntrustedLock is the block for image.ErrUntrusted.
func UntrustedLock() supervisor.Block { return podman.UntrustedLock() }
