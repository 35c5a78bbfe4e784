package credentials

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Labels holds secret values, each with the name to show in its place.
type Labels map[string]string

// Add takes a value that is secret for sure.
func (l Labels) Add(name, value string) {
	l.guess(name, value)
	if value = strings.TrimSpace(value); len(value) >= secret.Shortest {
		l[value] = name
	}
}

// guess takes what is secret of a variable, going by its name and shape.
func (l Labels) guess(name, value string) { l.addLikely(name, secret.Within(name, value)) }

// addLikely leaves out a short word such as "postgres", which would blank out ordinary text.
func (l Labels) addLikely(name, value string) {
	const shortest, shortestWord, longest = 8, 12, 4096
	plain, _ := url.PathUnescape(value)
	for _, form := range []string{value, plain, strings.ReplaceAll(value, `\n`, "\n")} {
		form = strings.TrimSpace(form)
		isWord := len(form) < shortestWord && strings.Trim(form, "abcdefghijklmnopqrstuvwxyz") == ""
		if len(form) >= shortest && len(form) <= longest && !isWord && l[form] == "" {
			l[form] = name
		}
	}
}

// Replacer redacts them.
func (l Labels) Replacer() *secret.Replacer {
	replacer := new(secret.Replacer)
	for _, value := range slices.Sorted(maps.Keys(l)) {
		replacer.Redact(value, "[redacted:"+l[value]+"]")
	}
	return replacer
}

// Known returns all the secrets that this user is known to have.
func Known(c *config.Config) (Labels, error) {
	const mostFromDotenv = 500
	labels := Labels{}
	for _, variable := range c.Host.Environ {
		name, value, _ := strings.Cut(variable, "=")
		labels.guess(name, value)
	}
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		if !strings.HasPrefix(entry.Text, policy.SecretPrefix) {
			labels.guess(entry.Name, entry.Text)
		}
	}
	settings := layout.DotenvSecrets(c)
	for _, setting := range settings[:min(len(settings), mostFromDotenv)] {
		labels.addLikely(setting.Name, setting.Value)
	}
	for _, credential := range c.Policy.KnownCredentials() {
		for _, name := range credential.Env {
			value, _ := c.Host.Getenv(name)
			labels.Add(name, value)
		}
	}
	store := secret.Open(c.Host.StateDir())
	entries, err := store.List()
	for _, entry := range entries {
		value, err := store.Get(entry.Name)
		if labels.Add(entry.Name, value); err != nil && !errors.Is(err, secret.ErrAbsent) {
			return nil, err
		}
	}
	return labels, err
}
