package agent

import (
	"maps"
	"slices"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/limits"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
)

// setDefaults adds the settings that every agent starts from, and the profile's variables.
func (l *Launch) setDefaults() error {
	l.defaults = append(l.defaults, config.AgentCooldown())
	l.set(policy.TmpExec, "false")
	l.set(policy.EnvSet, "TMPDIR="+layout.ExecTmp)
	for _, name := range slices.Sorted(maps.Keys(l.agent.Variables)) {
		l.set(policy.EnvSet, name+"="+l.values.text(l.agent.Variables[name]))
	}
	if l.own.Policy.On(policy.Offline) {
		l.set(policy.EnvSet, "npm_config_offline=true") // otherwise OpenCode waits a minute for the registry
	}
	if !l.request.Login {
		l.set(policy.Allow, "@npm", "@go", "@pypi", "@crates", "@gems")
	}
	l.setLimits()
	l.denyCommands()
	return nil
}

// denyCommands denies the dangerous commands. The policy takes out again those that a later layer permits.
func (l *Launch) denyCommands() {
	l.set(policy.CommandsDeny, paths.Dangerous)
	permit := config.Setting{Key: policy.CommandsPermit.String(), Values: l.request.Permit, Origin: "--permit"}
	l.request.Sources.Flags = append(slices.Clip(l.request.Sources.Flags), permit)
}

func (l *Launch) setLimits() {
	l.set(policy.NoFile, "4096")
	if !l.own.IsWritable("/tmp") || l.own.Workspace == "/tmp" {
		l.set(policy.TmpSize, "512m")
	}
	for _, limit := range []struct {
		key               policy.Key
		controller, value string
	}{{policy.Memory, cgroup.Memory, "4g"}, {policy.CPUs, cgroup.CPU, "2"}, {policy.Pids, cgroup.Pids, "512"}} {
		if limits.HasCgroup(l.own, limit.controller) {
			l.set(limit.key, limit.value)
		}
	}
}
