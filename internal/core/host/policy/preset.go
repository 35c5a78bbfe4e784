package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hosts"
)

// PresetNames are the values of network.allow and network.deny that stand for a registry's hosts.
var PresetNames = []string{"@npm", "@go", "@pypi", "@crates", "@gems", "@maven", "@gradle", "@nuget", "@github"}

// Site is one server of a preset.
type Site struct {
	Target
	// Mirror means that the user's own settings name the server, so it may be on their private network.
	Mirror bool
	Origin string
}

// preset is the value of an entry such as "@npm". It has no sites until Expand gives it some.
type preset struct {
	name       string
	sites      []Site
	isExpanded bool
}

func parsePreset(text string) (any, error) {
	if !slices.Contains(PresetNames, text) {
		return nil, fmt.Errorf("%q is not a preset; the presets are %s", text, strings.Join(PresetNames, ", "))
	}
	return preset{name: text}, nil
}

// Sites returns the servers that an entry stands for, and whether it is a preset at all.
func (e Entry) Sites() (sites []Site, isPreset bool) {
	value, isPreset := e.value.(preset)
	return value.sites, isPreset
}

// IsEmptyPreset reports whether the entry is a preset whose sites could not be found.
func (e Entry) IsEmptyPreset() bool {
	sites, isPreset := e.Sites()
	return isPreset && len(sites) == 0
}

// Expand returns p with the sites that find gives each of its presets.
func (p *Policy) Expand(find func(key Key, name string) (sites []Site, warnings []string)) *Policy {
	next := p.clone()
	for _, key := range []Key{Allow, Deny} {
		next.entries[key] = slices.Clone(p.entries[key])
		for i, entry := range p.entries[key] {
			value, isPreset := entry.value.(preset)
			if !isPreset {
				continue
			}
			var warnings []string
			value.sites, warnings = find(key, value.name)
			value.isExpanded = true
			next.entries[key][i].value = value
			for _, warning := range warnings {
				next.warnings = append(next.warnings, entry.Origin+": "+value.name+": "+warning)
			}
			for _, site := range value.sites {
				// A client reaches localhost without a proxy or a name server, so the port must be forwarded.
				if key == Allow && site.IsLocalhost() {
					number := int(site.Port)
					port := Entry{Key: HostPorts, Text: strconv.Itoa(number), Origin: site.Origin, value: number}
					next.entries[HostPorts] = append(next.entries[HostPorts], port)
				}
			}
		}
	}
	return next
}

// CheckExpanded returns an error if the policy has a preset that has not been through Expand. Such a
// policy must not run, as a denied preset would deny nothing.
func (p *Policy) CheckExpanded() error {
	for _, key := range []Key{Allow, Deny} {
		for _, entry := range p.entries[key] {
			if value, isPreset := entry.value.(preset); isPreset && !value.isExpanded {
				return fmt.Errorf("%s: %s: this program has no support for presets; name the hosts of %s instead",
					entry.Origin, key, value.name)
			}
		}
	}
	return nil
}

func (s Site) covers(t Target) bool { return s.Name == t.Name && s.pattern().HasPort(int(t.Port)) }

// pattern treats ports 80 and 443 as one, as servers redirect between them.
func (s Site) pattern() hosts.Pattern {
	if s.IsWeb() {
		return hosts.Only(s.Target, hosts.WebPorts)
	}
	return hosts.Only(s.Target, int(s.Port))
}
