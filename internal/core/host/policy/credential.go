package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/core/shared/hosts"
)

// SecretPrefix marks a value that names a secret in the store.
const SecretPrefix = "secret:"

// Credential says where a real secret comes from, and which hosts may see it. The sandbox gets a placeholder.
type Credential struct {
	Name, Origin string
	// Env lists the variables that hold the placeholder.
	Env []string
	// Secret is the name in the store, if the config gives one.
	Secret string
	// Header names an HTTP header that may carry the placeholder, besides the usual ones.
	Header string
	// BaseURLEnv names a variable that is set to a local URL, which leads to the first host and ends in BasePath.
	BaseURLEnv, BasePath string
	Hosts                []string
	// Source is zero unless the value comes from a file in the workspace.
	Source FileSource

	always bool // every run gets it, without asking
}

// BuiltInCredentials returns the credentials that need no config.
func BuiltInCredentials() []Credential {
	return []Credential{
		{
			Name: "anthropic", Env: []string{"ANTHROPIC_API_KEY"}, Hosts: []string{"api.anthropic.com"},
			BaseURLEnv: "ANTHROPIC_BASE_URL",
		},
		{
			Name: "openai", Env: []string{"OPENAI_API_KEY"}, Hosts: []string{"api.openai.com"},
			BaseURLEnv: "OPENAI_BASE_URL", BasePath: "/v1",
		},
		{
			Name: "openrouter", Env: []string{"OPENROUTER_API_KEY"}, Hosts: []string{"openrouter.ai"},
			BaseURLEnv: "OPENROUTER_BASE_URL", BasePath: "/api/v1",
		},
		{
			Name: "github", Env: []string{"GH_TOKEN", "GITHUB_TOKEN"},
			Hosts: []string{"github.com", "api.github.com", "uploads.github.com"},
		},
	}
}

// newCredential returns the built-in credential of that name, or else an empty credential.
func newCredential(name string) Credential {
	for _, c := range BuiltInCredentials() {
		if c.Name == name {
			return c
		}
	}
	return Credential{Name: name}
}

// CheckName returns an error if name cannot be the name of a secret or of a credential.
func CheckName(name string) error {
	lower := strings.ToLower(name)
	// A change of length means a character such as the Kelvin sign, whose lower case is an ASCII letter.
	isPlain := strings.Trim(lower, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == "" && len(lower) == len(name)
	if name == "" || len(name) > 128 || strings.ContainsAny(name[:1], ".-") || !isPlain {
		return errors.New("a name has up to 128 letters, digits, _, - and dots, " +
			"and starts with neither of the last two")
	}
	return nil
}

// parseCredentialName returns a FileSource for a text that has a colon, which no name has.
func parseCredentialName(_ Base, _, text string) (any, error) {
	if strings.Contains(text, ":") {
		return parseFileSource(text)
	}
	return nil, CheckName(text)
}

// parseCredentialSwitch serves a caller that sets NAME=always. Only a file can give the fields.
func parseCredentialSwitch(_ Base, name, _ string) (any, error) {
	c := newCredential(name)
	c.always = true
	return c, CheckName(name)
}

// set takes one value of one field of a [credentials.NAME] table.
func (c *Credential) set(field, text string) (err error) {
	switch field {
	case "env":
		c.Env = []string{text}
		_, err = parseEnvName(Base{}, "", text)
	case "base_url_env":
		c.BaseURLEnv = text
		if text != "" {
			_, err = parseEnvName(Base{}, "", text)
		}
	case "base_path":
		c.BasePath = text
		if text != "" && text[0] != '/' {
			err = errors.New("it must start with /")
		}
	case "header":
		c.Header = text
		if !httpguts.ValidHeaderFieldName(text) {
			err = fmt.Errorf("%q is not a header's name", text)
		}
	case "value":
		c.Secret = strings.TrimPrefix(text, SecretPrefix)
		if c.Secret == text || CheckName(c.Secret) != nil {
			// The error does not quote the text, which may be the secret itself.
			err = errors.New(`write "secret:NAME", and store the value with ` + "`cordon secret set NAME`")
		}
	case "hosts":
		var pattern hosts.Pattern
		if pattern, err = parseHostPattern(text, hosts.WebPorts); err == nil && pattern.Name == "" {
			err = errors.New("* would hand the real value to any host; name them")
		}
		c.Hosts = append(c.Hosts, text)
	case "always":
		c.always = text == "true"
	}
	return err
}

// Covers reports whether t may see the real value.
func (c Credential) Covers(t Target) bool {
	return slices.ContainsFunc(c.Hosts, func(host string) bool {
		pattern, err := parseHostPattern(host, hosts.WebPorts)
		return err == nil && pattern.Matches(t)
	})
}

// Base returns the first of its hosts that has no wildcard.
func (c Credential) Base() (Target, bool) {
	for _, host := range c.Hosts {
		if target, err := ParseAuthority(strings.TrimSuffix(strings.TrimSpace(host), ":*"), 443); err == nil {
			return target, true
		}
	}
	return Target{}, false
}

// KnownCredentials returns the credentials that the config defines, and the built-in ones that it does not redefine.
func (p *Policy) KnownCredentials() (known []Credential) {
	for _, entry := range p.entries[Credentials] {
		c, _ := entry.value.(Credential)
		c.Origin = entry.Origin
		known = slices.DeleteFunc(known, func(other Credential) bool { return other.Name == c.Name })
		known = append(known, c)
	}
	for _, c := range BuiltInCredentials() {
		if !slices.ContainsFunc(known, func(other Credential) bool { return other.Name == c.Name }) {
			known = append(known, c)
		}
	}
	return known
}

// UsedCredentials returns the credentials that a run gets: those marked always, and those in use_credentials.
func (p *Policy) UsedCredentials() (used []Credential, err error) {
	if len(p.entries[Credentials])+len(p.entries[UseCredentials]) == 0 {
		return nil, nil
	}
	var names []string
	for _, c := range p.KnownCredentials() {
		names = append(names, c.Name)
		if i := slices.IndexFunc(p.entries[UseCredentials], func(e Entry) bool { return e.Text == c.Name }); i >= 0 {
			c.Origin = cmp.Or(c.Origin, p.entries[UseCredentials][i].Origin)
			c.always = true
		}
		if c.always {
			used = append(used, c)
		}
	}
	for _, entry := range p.entries[UseCredentials] {
		if source, isFile := entry.value.(FileSource); isFile {
			if !slices.ContainsFunc(used, func(c Credential) bool { return c.Source == source }) {
				c := Credential{Name: source.Key, Origin: entry.Origin, Env: []string{source.Key}, Source: source}
				used = append(used, c)
			}
		} else if !slices.Contains(names, entry.Text) {
			return nil, fmt.Errorf("%s: there is no credential %s; use one of %s, "+
				"or add [credentials.%[2]s] to your own config", entry.Origin, entry.Text, strings.Join(names, ", "))
		}
	}
	return used, nil
}

// WithHostsOf returns p with the hosts of a credential allowed.
func (p *Policy) WithHostsOf(c Credential) *Policy {
	next := p.clone()
	for _, host := range c.Hosts {
		pattern, _ := parseHostPattern(host, hosts.WebPorts)
		entry := Entry{Key: Allow, Text: host, Origin: "credential " + c.Name, value: pattern}
		next.entries[Allow] = append(next.entries[Allow], entry)
	}
	return next
}
