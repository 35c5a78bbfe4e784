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
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Labels holds secret values, each with the name to show in its place.
type Labels map[string]string

// Add adds a value that is known to be secret.
func (l Labels) Add(name, value string) {
	l.guess(name, value)
	if value = strings.TrimSpace(value); len(value) >= secret.Shortest {
		l[value] = name
	}
}

// guess adds the part of a variable that looks secret, going by its name and its value's shape.
func (l Labels) guess(name, value string) { l.addLikely(name, secret.Within(name, value)) }

// addLikely adds a value that is probably secret, in its usual spellings. It leaves out a short word such as
// "postgres", since redacting that would damage ordinary text.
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

// Replacer returns a replacer that redacts every value.
func (l Labels) Replacer() *secret.Replacer {
	replacer := new(secret.Replacer)
	for _, value := range slices.Sorted(maps.Keys(l)) {
		replacer.Redact(value, "[redacted:"+l[value]+"]")
	}
	return replacer
}

// Known returns all the secrets that this user is known to have.
func Known(c *config.Config) (Labels, error) {
	const maxFromDotenv = 500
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
	var settings []disguise.Setting
	for _, file := range layout.HiddenFiles(c, disguise.Files{}) {
		_, hidden := disguise.File(file.Format, file.Content, nil)
		settings = append(settings, hidden...)
	}
	for _, setting := range settings[:min(len(settings), maxFromDotenv)] {
		labels.addLikely(setting.Name, setting.Value)
	}
	for _, credential := range c.Policy.KnownCredentials() {
		for _, name := range credential.Env {
			value, _ := c.Host.Getenv(name)
			labels.Add(name, value)
		}
		labels.Add(credential.Name, readGHLogin(c.Host, credential).Token)
	}
	store := secret.Open(c.Host.StateDir())
	entries, err := store.List()
	for _, entry := range entries {
		value, err := store.Get(entry.Name)
		if err != nil && !errors.Is(err, secret.ErrAbsent) {
			return nil, err
		}
		labels.Add(entry.Name, value)
	}
	return labels, err
}
