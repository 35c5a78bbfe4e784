// Package credentials gathers the secrets of one run on the host, and makes what stands for them inside.
package credentials

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Vault holds real values. Only Inside may reach a sandbox.
type Vault struct {
	// Config also allows the credentials' hosts.
	Config      *config.Config
	Credentials []gateway.Credential
	Authority   *gateway.Authority
	Inside      layout.Secrets
	Warnings    []string
	// Values lists the real ones, for records to leave out.
	Values []string

	store *secret.Store
}

// ConfigError is a mistake in the settings, as against a secret that cannot be had.
type ConfigError struct{ error }

func mistake(format string, args ...any) error { return ConfigError{fmt.Errorf(format, args...)} }

const mostCredentials = 64

// Open touches the store only if the policy names a secret or a credential.
func Open(c *config.Config, walled bool) (*Vault, error) {
	v := &Vault{Config: c, store: secret.Open(c.Host.StateDir()), Inside: layout.Secrets{Placeholders: map[string]string{}, Env: map[string]string{}}}
	used, err := c.Policy.UsedCredentials()
	if err != nil {
		return v, ConfigError{err}
	} else if len(used) > mostCredentials {
		return v, mistake("a run can have at most %d credentials", mostCredentials)
	}
	for _, credential := range used {
		if !walled {
			v.Warnings = append(v.Warnings, fmt.Sprintf("%s: the credential %s is left out, as there is no gateway without a sandbox", credential.Origin, credential.Name))
		} else if err := v.add(credential); err != nil {
			return v, fmt.Errorf("%s: the credential %s: %w", credential.Origin, credential.Name, err)
		}
	}
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		if name, isSecret := strings.CutPrefix(entry.Text, policy.SecretPrefix); isSecret && v.Inside.Placeholders[entry.Name] == "" {
			if v.Inside.Env[entry.Name], err = v.toolSecret(name); err != nil {
				return v, fmt.Errorf("%s: %s: %w", entry.Origin, entry.Name, err)
			}
		}
	}
	if walled && (len(c.Policy.Entries(policy.Rules)) > 0 || v.Config.Policy.Cools() || slices.ContainsFunc(v.Credentials, func(c gateway.Credential) bool { return c.Database == nil })) {
		if v.Authority, err = gateway.NewAuthority(); err != nil {
			return v, err
		}
		v.Inside.Root = v.Authority.PEM()
	}
	return v, nil
}

func absent(name string) error {
	if policy.CheckName(name) != nil {
		return mistake("%s is not followed by a secret's name", policy.SecretPrefix)
	}
	return mistake("there is no secret %s; store it with `cordon secret set %[1]s`", name)
}

func (v *Vault) toolSecret(name string) (string, error) {
	switch entry, err := v.store.Describe(name); {
	case errors.Is(err, secret.ErrAbsent):
		return "", absent(name)
	case err != nil:
		return "", err
	case entry.Kind != secret.Tool:
		return "", mistake("%s is a system secret, which only the gateway may use; use it with --credential, or store it again with `cordon secret set --tool %[1]s`", name)
	}
	value, err := v.store.Get(name)
	v.Values = append(v.Values, value)
	return value, err
}

// storedNames are those that a credential may have in the store, unless its config gives one.
func storedNames(c policy.Credential) []string { return append(slices.Clone(c.Env), c.Name) }

// hostValue returns "" if none of a credential's variables has one.
func hostValue(host config.Host, c policy.Credential) string {
	for _, name := range c.Env {
		if value, _ := host.Getenv(name); strings.TrimSpace(value) != "" {
			return value
		}
	}
	return ""
}

// Has reports whether a credential has a value. It opens no secret, and leaves a named one that is missing to Open.
func Has(host config.Host, c policy.Credential) bool {
	store := secret.Open(host.StateDir())
	return c.Secret != "" || hostValue(host, c) != "" || slices.ContainsFunc(storedNames(c), func(name string) bool {
		_, err := store.Describe(name)
		return err == nil
	})
}

// find takes the named secret, else one named for the variable or the credential, else the host's variable.
func (v *Vault) find(c policy.Credential) (string, error) {
	if len(c.Env) == 0 {
		return "", mistake("it needs env, the variable that holds its placeholder")
	}
	names := storedNames(c)
	if c.Secret != "" {
		names = []string{c.Secret}
	}
	for _, name := range names {
		if value, err := v.store.Get(name); !errors.Is(err, secret.ErrAbsent) {
			return value, err
		}
	}
	if c.Secret != "" {
		return "", absent(c.Secret)
	}
	if value := hostValue(v.Config.Host, c); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("it has no value; set %s, or store one with `cordon secret set %[1]s`", c.Env[0])
}

func (v *Vault) add(given policy.Credential) error {
	value, err := v.find(given)
	if err != nil {
		return err
	}
	value = strings.TrimSpace(value)
	c := gateway.Credential{Credential: given, Placeholder: "cordon-" + strings.ToLower(rand.Text()+rand.Text()[:14]), Port: link.GatewayPort + 1 + uint16(len(v.Credentials))}
	shown := c.Placeholder
	if c.Database, c.Real, err = gateway.ParseDatabase(value); err != nil {
		return err
	} else if c.Database != nil {
		shown, c.Hosts = c.Database.LocalURL(c.Port, c.Placeholder), nil
		v.Inside.Swaps = append(v.Inside.Swaps, layout.Swap{Real: value, Shown: shown})
	} else if err := v.addForHTTP(&c, value); err != nil {
		return err
	}
	for _, name := range c.Env {
		if v.Inside.Placeholders[name] != "" {
			return mistake("another credential has the variable %s too; give each its own", name)
		}
		v.Inside.Placeholders[name] = shown
	}
	if c.Port != 0 {
		v.Inside.Ports = append(v.Inside.Ports, c.Port)
	}
	v.addSwaps(&c)
	v.Credentials, v.Values = append(v.Credentials, c), append(v.Values, value)
	return nil
}

// addSwaps takes a short password only where it is surely that, as "postgres" is also a word that commands need.
func (v *Vault) addSwaps(c *gateway.Credential) {
	const shortestAnywhere = 12
	if c.Real == "" {
		return
	}
	for _, spelling := range slices.Compact([]string{c.Real, url.QueryEscape(c.Real), url.PathEscape(c.Real), c.Database.SpelledPassword()}) {
		if spelling != "" && (c.Database == nil || len(c.Real) >= shortestAnywhere) {
			v.Inside.Swaps, v.Values = append(v.Inside.Swaps, layout.Swap{Real: spelling, Shown: c.Placeholder}), append(v.Values, spelling)
		} else if spelling != "" {
			v.Inside.Swaps = append(v.Inside.Swaps, layout.Swap{Real: ":" + spelling + "@", Shown: ":" + c.Placeholder + "@"})
		}
	}
	for _, entry := range v.Config.Policy.Entries(policy.EnvPass) {
		if value, _ := v.Config.Host.Getenv(entry.Text); value == c.Real && secret.NamesSecret(entry.Text) {
			v.Inside.Env[entry.Text] = c.Placeholder
		}
	}
}

func (v *Vault) addForHTTP(c *gateway.Credential, value string) error {
	_, hasBase := c.Base()
	switch c.Real = value; {
	case len(c.Hosts) == 0:
		return mistake("it needs hosts, as its value is not a postgres:// or redis:// URL")
	case len(value) < secret.Shortest || !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("its value must be one line of at least %d characters", secret.Shortest)
	case c.BaseURLEnv == "":
		c.Port = 0
	case !hasBase:
		return mistake("base_url_env needs a host with no wildcard")
	default:
		v.Inside.Env[c.BaseURLEnv] = "http://127.0.0.1:" + strconv.Itoa(int(c.Port)) + c.BasePath
	}
	for _, host := range c.Hosts {
		v.Inside.Logins = append(v.Inside.Logins, layout.Login{Host: strings.TrimSuffix(host, ":*"), Password: c.Placeholder})
	}
	next := *v.Config
	next.Policy = next.Policy.Allowing(c.Credential)
	v.Config = &next
	return nil
}
