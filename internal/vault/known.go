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

// Labels holds secret values, each with the name to show in its place.
type Labels map[string]string

// Add takes a value that is secret for sure.
func (l Labels) Add(name, value string) {
	l.Guess(name, value)
	if value = strings.TrimSpace(value); len(value) >= secret.Shortest {
		l[value] = name
	}
}

// Guess takes what is secret of a variable, going by its name and shape.
func (l Labels) Guess(name, value string) { l.addLikely(name, secret.Within(name, value)) }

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

// Given returns the secrets that the policy hands to a command.
func Given(c *config.Config) Labels {
	labels, store := Labels{}, secret.Open(c.Host.StateDir())
	for _, entry := range c.Policy.Entries(policy.EnvPass) {
		value, _ := c.Host.Getenv(entry.Text)
		labels.Guess(entry.Text, value)
	}
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		if name, isStored := strings.CutPrefix(entry.Text, policy.SecretPrefix); !isStored {
			labels.Guess(entry.Name, entry.Text)
		} else if value, err := store.Get(name); err == nil { // else the run does not start
			labels.Add(name, value)
		}
	}
	// A credential's variable holds only the placeholder, even if it is passed.
	used, _ := c.Policy.UsedCredentials()
	maps.DeleteFunc(labels, func(value, _ string) bool {
		return slices.ContainsFunc(used, func(credential policy.Credential) bool {
			hidden, err := find(c, store, credential)
			return err == nil && (strings.Contains(hidden, value) || strings.Contains(value, strings.TrimSpace(hidden)))
		})
	})
	return labels
}

// Known returns all the secrets that this user is known to have.
func Known(c *config.Config) (Labels, error) {
	const mostFromDotenv = 500
	labels := Labels{}
	for _, variable := range c.Host.Environ {
		name, value, _ := strings.Cut(variable, "=")
		labels.Guess(name, value)
	}
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		if !strings.HasPrefix(entry.Text, policy.SecretPrefix) {
			labels.Guess(entry.Name, entry.Text)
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
