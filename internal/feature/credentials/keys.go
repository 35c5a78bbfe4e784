package credentials

import (
	"crypto/rand"
	"slices"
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
			v.dropBaseURL(name)
			v.Inside.Placeholders[name] = c.Placeholder
		}
		if len(c.Real) >= secret.Shortest && !key.IsWord {
			v.addSwaps(&c)
		}
		v.credentials = append(v.credentials, c)
		next := *v.Config
		next.Policy = next.Policy.WithHostsOf(c.Credential)
		v.Config = &next
	}
}

// dropBaseURL keeps a credential with that variable from redirecting the agent, which finds its provider by itself.
func (v *Vault) dropBaseURL(variable string) {
	for _, c := range v.credentials {
		if slices.Contains(c.Env, variable) {
			delete(v.Inside.Env, c.BaseURLEnv)
		}
	}
}
