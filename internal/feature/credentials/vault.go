// Package credentials gathers the secrets of one run on the host, and makes the placeholders that the sandbox gets.
// Start with Open, in vault.go. file.go takes a database's URL from a .env file. known.go lists every secret of the
// user's, for redacting text.
package credentials

import (
	"cmp"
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
	"github.com/cordon/cordon/internal/feature/cooldown"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/intercept"
	"github.com/cordon/cordon/internal/feature/keystore"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Vault holds a run's real values. Only the field Inside may reach a sandbox.
type Vault struct {
	// Config is the run's config, with the credentials' hosts allowed too.
	Config *config.Config
	// Intercept is for the run's gateway. It is nil if the run has no credentials, request rules or cooldown.
	Intercept gateway.NewInterceptor
	Inside    layout.Secrets
	Warnings  []string
	// Values lists the real values, so that records can leave them out.
	Values []string
	// Databases lists the servers that the credentials log in to.
	Databases []policy.Target

	credentials []intercept.Credential
	store       *secret.Store
	limit       intercept.Limit
}

// ConfigError is a mistake in the settings, as opposed to a secret that cannot be read.
type ConfigError struct{ error }

func configError(format string, args ...any) error { return ConfigError{fmt.Errorf(format, args...)} }

const maxCredentials = 64

// Open gathers what the policy of c names. It touches the store only if that is a secret or a credential. A run with no
// walls has no gateway, and so gets no credentials.
func Open(c *config.Config, walled bool) (*Vault, error) {
	v := &Vault{Config: c, store: secret.Open(c.Host.StateDir())}
	v.Inside = layout.Secrets{
		Placeholders: map[string]string{},
		Env:          map[string]string{},
		Disguiser:    disguise.Files{},
		KeyStores:    keystore.Stores{},
	}
	used, err := c.Policy.UsedCredentials()
	if err != nil {
		return v, ConfigError{err}
	}
	if len(used) > maxCredentials {
		return v, configError("a run can have at most %d credentials", maxCredentials)
	}
	for _, credential := range used {
		name := credential.Origin + ": the credential " + credential.Name
		if !walled {
			v.Warnings = append(v.Warnings, name+" is left out, as there is no gateway without a sandbox")
		} else if err := v.add(credential); err != nil {
			return v, fmt.Errorf("%s: %w", name, err)
		}
	}
	v.addKeys()
	if walled {
		if err := v.addForPullRequests(used); err != nil {
			return v, err
		}
	}
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		name, isSecret := strings.CutPrefix(entry.Text, policy.SecretPrefix)
		if !isSecret || v.Inside.Placeholders[entry.Name] != "" {
			continue
		}
		if v.Inside.Env[entry.Name], err = v.toolSecret(name); err != nil {
			return v, fmt.Errorf("%s: %s: %w", entry.Origin, entry.Name, err)
		}
	}
	if !walled {
		return v, nil
	}
	return v, v.setUpInterception()
}

// setUpInterception makes a certificate authority only if some TLS will be intercepted.
func (v *Vault) setUpInterception() (err error) {
	p := v.Config.Policy
	hasRules := len(p.Entries(policy.Rules)) > 0
	options := intercept.Options{Credentials: v.credentials, Cooldown: cooldown.ForConfig(v.Config), Limit: v.limit}
	if launch := v.Config.Launch; launch != nil {
		options.Login = (*intercept.Login)(launch.Login)
	}
	if !hasRules && options.Cooldown == nil && options.Login == nil && len(v.credentials) == 0 {
		return nil
	}
	isForHTTP := func(c intercept.Credential) bool { return c.Database == nil }
	if hasRules || p.HasCooldown() || options.Login != nil || slices.ContainsFunc(v.credentials, isForHTTP) {
		if options.Authority, err = intercept.NewAuthority(); err != nil {
			return err
		}
		v.Inside.Root = options.Authority.PEM()
		next := *v.Config
		next.ClientRoots = layout.ClientRoots(v.Config)
		v.Config = &next
	}
	options.Given = v.givenValues()
	v.Intercept = intercept.New(options)
	return nil
}

// givenValues returns the values of the variables that the policy passes in or sets.
func (v *Vault) givenValues() (values []string) {
	for _, entry := range v.Config.Policy.Entries(policy.EnvPass) {
		value, _ := v.Config.Host.Getenv(entry.Text)
		values = append(values, value)
	}
	for _, entry := range v.Config.Policy.Entries(policy.EnvSet) {
		values = append(values, cmp.Or(v.Inside.Env[entry.Name], entry.Text))
	}
	return values
}

func errAbsent(name string) error {
	if policy.CheckName(name) != nil {
		return configError("%s is not followed by a secret's name", policy.SecretPrefix)
	}
	return configError("there is no secret %s; store it with `cordon secret set %[1]s`", name)
}

// toolSecret reads a secret whose real value the command may have.
func (v *Vault) toolSecret(name string) (string, error) {
	entry, err := v.store.Describe(name)
	switch {
	case errors.Is(err, secret.ErrAbsent):
		return "", errAbsent(name)
	case err != nil:
		return "", err
	case entry.Kind != secret.Tool:
		return "", configError("%s is a system secret, which only the gateway may use; "+
			"use it with --credential, or store it again with `cordon secret set --tool %[1]s`", name)
	}
	value, err := v.store.Get(name)
	v.Values = append(v.Values, value)
	return value, err
}

// storedNames are the names under which the store may hold a credential, unless its config names a secret.
func storedNames(c policy.Credential) []string { return append(slices.Clone(c.Env), c.Name) }

// hostValue returns "" if none of a credential's variables is set on the host.
func hostValue(host config.Host, c policy.Credential) string {
	for _, name := range c.Env {
		if value, _ := host.Getenv(name); strings.TrimSpace(value) != "" {
			return value
		}
	}
	return ""
}

// Has reports whether a credential has a value. It decrypts nothing. A credential that names a secret counts as
// having one; Open reports it if that secret is missing.
func Has(host config.Host, c policy.Credential) bool {
	store := secret.Open(host.StateDir())
	isStored := func(name string) bool {
		_, err := store.Describe(name)
		return err == nil
	}
	return c.Secret != "" || hostValue(host, c) != "" || slices.ContainsFunc(storedNames(c), isStored) ||
		readGHLogin(host, c) != ghLogin{}
}

// find returns a credential's value: the file's key or the secret that it names, or else a secret with the name of its
// variable or its own name, or else the host's variable, or else gh's token.
func (v *Vault) find(c policy.Credential) (string, error) {
	if len(c.Env) == 0 {
		return "", configError("it needs env, the variable that holds its placeholder")
	}
	if c.Source.File != "" {
		return fromFile(v.Config.Origin, c.Source) // a worktree that was made for the run has no untracked files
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
		return "", errAbsent(c.Secret)
	}
	if value := hostValue(v.Config.Host, c); value != "" {
		return value, nil
	}
	if value := ghToken(v.Config, c); value != "" {
		return value, nil
	}
	fix := fmt.Sprintf("set %s, or store one with `cordon secret set %[1]s`", c.Env[0])
	if c.Name == github {
		fix += ", or log in with `gh auth login`"
	}
	return "", fmt.Errorf("%w; %s", errNoValue, fix)
}

var errNoValue = errors.New("it has no value")

func (v *Vault) add(given policy.Credential) error {
	value, err := v.find(given)
	if err != nil {
		return err
	}
	value = strings.TrimSpace(value)
	c := intercept.Credential{
		Credential:  given,
		Placeholder: NewPlaceholder(),
		Port:        link.GatewayPort + 1 + uint16(len(v.credentials)),
	}
	if c.Database, c.Real, err = intercept.ParseDatabase(value); err != nil {
		return err
	}
	shown := c.Placeholder
	if c.Database != nil {
		c.Hosts = nil
		v.Databases = append(v.Databases, c.Database.Target)
		shown = c.Database.LocalURL(c.Port, c.Placeholder)
		v.Inside.Swaps = append(v.Inside.Swaps, layout.Swap{Real: value, Shown: shown})
	} else if err := v.addForHTTP(&c, value); err != nil {
		return err
	}
	for _, name := range c.Env {
		if v.Inside.Placeholders[name] != "" {
			return configError("another credential has the variable %s too; give each its own", name)
		}
		v.Inside.Placeholders[name] = shown
	}
	if c.Port != 0 {
		v.Inside.Ports = append(v.Inside.Ports, c.Port)
	}
	v.addSwaps(&c)
	v.credentials = append(v.credentials, c)
	v.Values = append(v.Values, value)
	return nil
}

// addSwaps arranges for the real value to be replaced in the command's arguments and variables. A short database
// password is replaced only between the : and @ of a URL, as a password like "postgres" is also a word that commands
// need.
func (v *Vault) addSwaps(c *intercept.Credential) {
	const shortestAnywhere = 12
	if c.Real == "" {
		return
	}
	spellings := []string{c.Real, url.QueryEscape(c.Real), url.PathEscape(c.Real), c.Database.SpelledPassword()}
	for _, spelling := range slices.Compact(spellings) {
		switch {
		case spelling == "":
		case c.Database == nil || len(c.Real) >= shortestAnywhere:
			v.Inside.Swaps = append(v.Inside.Swaps, layout.Swap{Real: spelling, Shown: c.Placeholder})
			v.Values = append(v.Values, spelling)
		default:
			inURL := layout.Swap{Real: ":" + spelling + "@", Shown: ":" + c.Placeholder + "@"}
			v.Inside.Swaps = append(v.Inside.Swaps, inURL)
		}
	}
	for _, entry := range v.Config.Policy.Entries(policy.EnvPass) {
		if value, _ := v.Config.Host.Getenv(entry.Text); value == c.Real && secret.NamesSecret(entry.Text) {
			v.Inside.Env[entry.Text] = c.Placeholder
		}
	}
}

func (v *Vault) addForHTTP(c *intercept.Credential, value string) error {
	c.Real = value
	_, hasBase := c.Base()
	switch {
	case len(c.Hosts) == 0:
		return configError("it needs hosts, as its value is not a postgres:// or redis:// URL")
	case len(value) < secret.Shortest || !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("its value must be one line of at least %d characters", secret.Shortest)
	case c.BaseURLEnv == "":
		c.Port = 0
	case !hasBase:
		return configError("base_url_env needs a host with no wildcard")
	default:
		v.Inside.Env[c.BaseURLEnv] = "http://127.0.0.1:" + strconv.Itoa(int(c.Port)) + c.BasePath
	}
	if c.Name == github {
		v.quietGH()
	}
	for _, host := range c.Hosts {
		login := layout.Login{Host: strings.TrimSuffix(host, ":*"), Password: c.Placeholder}
		v.Inside.Logins = append(v.Inside.Logins, login)
	}
	next := *v.Config
	next.Policy = next.Policy.WithHostsOf(c.Credential)
	v.Config = &next
	return nil
}
