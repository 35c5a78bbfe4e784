package vault

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/config"
	"github.com/cordon/cordon/internal/layout"
	"github.com/cordon/cordon/internal/policy"
	"github.com/cordon/cordon/internal/secret"
)

// shortestGuess keeps a value that only looks secret, such as "test", from blanking out that word.
const shortestGuess = 8

// Known returns what redacts the secrets that this user is known to have, and more by their labels.
func Known(c *config.Config, more map[string]string) (*secret.Replacer, error) {
	labels := map[string]string{} // by value
	add := func(name, value string, least int) {
		if value = strings.TrimSpace(value); len(value) >= least && (labels[value] == "" || least < shortestGuess) {
			labels[value] = name
		}
	}
	addWithin := func(name, value string) {
		within := secret.Within(name, value)
		add(name, within, shortestGuess)
		if plain, err := url.PathUnescape(within); err == nil {
			add(name, plain, shortestGuess)
		}
	}
	addSure := func(name, value string) {
		add(name, value, secret.Shortest)
		addWithin(name, value)
	}
	for _, variable := range c.Host.Environ {
		name, value, _ := strings.Cut(variable, "=")
		addWithin(name, value)
	}
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		if !strings.HasPrefix(entry.Text, policy.SecretPrefix) {
			addWithin(entry.Name, entry.Text)
		}
	}
	for _, setting := range layout.DotenvSecrets(c) {
		add(setting.Name, setting.Value, shortestGuess)
	}
	for _, credential := range c.Policy.KnownCredentials() {
		for _, name := range credential.Env {
			value, _ := c.Host.Getenv(name)
			addSure(name, value)
		}
	}
	store := secret.Open(c.Host.StateDir())
	entries, err := store.List()
	for _, entry := range entries {
		if err != nil {
			break
		}
		var value string
		if value, err = store.Get(entry.Name); errors.Is(err, secret.ErrAbsent) {
			err = nil
		}
		addSure(entry.Name, value)
	}
	for _, name := range slices.Sorted(maps.Keys(more)) {
		addSure(name, more[name])
	}
	replacer := new(secret.Replacer)
	for _, value := range slices.Sorted(maps.Keys(labels)) {
		replacer.Redact(value, "[redacted:"+labels[value]+"]")
	}
	return replacer, err
}
