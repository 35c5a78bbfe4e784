package credentials

import (
	"crypto/rand"
	"strings"

	"github.com/cordon/cordon/internal/feature/intercept"
	"github.com/cordon/cordon/internal/feature/secret"
)

// PlaceholderEnd ends each placeholder, so that an agent that knows a key by its end asks about it only once.
const PlaceholderEnd = "heldoutsidebygateway"

// NewPlaceholder returns a random placeholder.
func NewPlaceholder() string { return "cordon-" + strings.ToLower(rand.Text()[:20]) + PlaceholderEnd }

// addKeys takes the secrets of a whole agent's own set-up.
func (v *Vault) addKeys() {
	if v.Config.Launch == nil {
		return
	}
	for _, key := range v.Config.Launch.Keys {
		c := intercept.Credential{Credential: key.Credential, Real: key.Real, Placeholder: key.Placeholder, Key: &key}
		for _, name := range c.Env {
			v.Inside.Placeholders[name] = c.Placeholder
		}
		if len(c.Real) >= secret.Shortest {
			v.addSwaps(&c)
		}
		v.credentials = append(v.credentials, c)
		next := *v.Config
		next.Policy = next.Policy.WithHostsOf(c.Credential)
		v.Config = &next
	}
}
