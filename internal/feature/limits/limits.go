// Package limits decides what enforces each of a policy's resource limits.
package limits

import (
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/supervisor"
)

// HasCgroup reports whether a cgroup with this controller could be made here.
func HasCgroup(c *config.Config, controller string) bool { return supervisor.HasCgroup(c, controller) }
