package agent

import (
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/credentials"
)

// addKey has the gateway hold a secret for the agent, and returns its placeholder. It allows the key's hosts.
func (l *Launch) addKey(key config.Key) string {
	if key.Placeholder == "" {
		key.Placeholder = credentials.NewPlaceholder()
	}
	l.extras.Keys = append(l.extras.Keys, key)
	return key.Placeholder
}
