package agent

import (
	"slices"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// denyCommands denies the dangerous commands. The policy takes out again those that a later layer permits.
func (l *Launch) denyCommands() error {
	l.set(policy.CommandsDeny, paths.Dangerous)
	permit := config.Setting{Key: policy.CommandsPermit.String(), Values: l.request.Permit, Origin: "--permit"}
	l.request.Sources.Flags = append(slices.Clip(l.request.Sources.Flags), permit)
	return nil
}
