package settings

import "github.com/cordon/cordon/internal/feature/agent"

// AgentNames lists the agents that have a built-in profile.
func AgentNames() []string { return agent.Names() }
