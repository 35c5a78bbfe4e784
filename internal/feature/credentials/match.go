package credentials

import (
	"cmp"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/secret"
)

// HasValue reports whether a value is a credential's, on the host or in the store. It decrypts only what is stored for
// that credential.
func HasValue(host config.Host, c policy.Credential, value string) bool {
	if value == "" {
		return false
	}
	for _, name := range c.Env {
		if own, _ := host.Getenv(name); strings.TrimSpace(own) == value {
			return true
		}
	}
	store := secret.Open(host.StateDir())
	for _, name := range storedNames(c) {
		if own, err := store.Get(cmp.Or(c.Secret, name)); err == nil && strings.TrimSpace(own) == value {
			return true
		}
	}
	return false
}
