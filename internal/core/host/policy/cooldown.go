package policy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// The kinds of registry. Each has a preset, which is "@" and its name.
const (
	NPM    = "npm"
	PyPI   = "pypi"
	Go     = "go"
	Crates = "crates"
	Gems   = "gems"
)

// RegistryKinds lists every kind of registry.
var RegistryKinds = []string{NPM, PyPI, Go, Crates, Gems}

// Registry is a package registry: a server, and a path on it.
type Registry struct {
	Kind string
	Target
	// URL has no login, and its path ends in a slash.
	URL *url.URL
}

// ParseRegistry reads a registry's URL as the package manager of that kind does.
func ParseRegistry(kind, text string) (Registry, error) {
	if !slices.Contains(RegistryKinds, kind) {
		return Registry{}, notOneOf(kind, RegistryKinds)
	}
	text = strings.TrimPrefix(text, "sparse+")
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	address, err := url.Parse(strings.TrimSuffix(text, "/") + "/")
	if err == nil && address.User == nil && address.RawQuery+address.Fragment == "" {
		port := map[string]uint16{"http": 80, "https": 443}[address.Scheme]
		if target, err := ParseAuthority(address.Host, port); err == nil && port != 0 {
			return Registry{kind, target, address}, nil
		}
	}
	// The error does not quote the text, which may hold a password.
	return Registry{}, fmt.Errorf(
		"write a registry like \"https://example.com/path/\" = %q, with no login or query", kind)
}

func parseRegistry(_ Base, address, kind string) (any, error) { return ParseRegistry(kind, address) }

// Serves reports whether t is the registry's server, by any name for localhost.
func (r Registry) Serves(t Target) bool {
	return Site{Target: r.Target}.covers(t) || (r.IsLocalhost() && t.IsLocalhost() && r.Port == t.Port)
}

// Root returns the path where the registry's API starts. For PyPI and Cargo, that is above the index.
func (r Registry) Root() string {
	for _, last := range []string{"/simple/", "/+simple/", "/index/"} {
		if above, found := strings.CutSuffix(r.URL.Path, last); found {
			return above + "/"
		}
	}
	return r.URL.Path
}

// IsWithin reports whether r is on the other registry's server, beneath its Root.
func (r Registry) IsWithin(other Registry) bool {
	return other.Serves(r.Target) && strings.HasPrefix(strings.ToLower(r.URL.Path), strings.ToLower(other.Root()))
}

// Registries returns the values of cooldown.registries.
func (p *Policy) Registries() (registries []Registry) {
	for _, entry := range p.entries[CooldownRegistries] {
		registries = append(registries, entry.value.(Registry))
	}
	return registries
}

// CooldownWindow returns how old a release must be. It is 0 if there is no cooldown.
func (p *Policy) CooldownWindow() time.Duration {
	return time.Duration(p.only(Cooldown).number() * float64(24*time.Hour))
}

// HasCooldown reports whether there is a cooldown, and some host to apply it to.
func (p *Policy) HasCooldown() bool {
	return p.CooldownWindow() > 0 && !p.On(Offline) && len(p.entries[Allow])+len(p.entries[HostPorts]) > 0
}

// Exemption is one value of cooldown.exempt: a package, or all whose names start with Name.
type Exemption struct {
	// Kind is one of RegistryKinds, or "" for every kind.
	Kind     string
	Name     string
	IsPrefix bool
}

// Exemptions returns the values of cooldown.exempt.
func (p *Policy) Exemptions() (exemptions []Exemption) {
	for _, entry := range p.entries[CooldownExempt] {
		exemptions = append(exemptions, entry.value.(Exemption))
	}
	return exemptions
}

func parseExemption(_ Base, _, text string) (any, error) {
	var e Exemption
	name := strings.TrimSpace(text)
	if kind, rest, found := strings.Cut(name, ":"); found {
		if !slices.Contains(RegistryKinds, kind) {
			return nil, notOneOf(kind, RegistryKinds)
		}
		e.Kind = kind
		name = rest
	}
	if strings.HasPrefix(name, "@") && !strings.Contains(name, "/") {
		name += "/*"
	}
	e.Name, e.IsPrefix = strings.CutSuffix(name, "*")
	hasVersion := strings.LastIndexByte(e.Name, '@') > 0
	if e.Name+e.Kind == "" || name == "" || strings.ContainsAny(e.Name, "*?[]=<>:, \t") || hasVersion {
		return nil, fmt.Errorf("%q is not a package; "+
			"write it like left-pad, npm:left-pad, @scope or go:example.com/team/*, with no version", text)
	}
	return e, nil
}
