package policy

import (
	"net/netip"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/hosts"
)

// Denies returns the network.deny entry that covers t, if any.
func (p *Policy) Denies(t Target) (Entry, bool) { return p.matchHost(Deny, t) }

// Reaches reports whether the command may ask for t.
func (p *Policy) Reaches(t Target) bool {
	_, denied := p.Denies(t)
	return p.Allows(t) && !denied && !p.On(Offline)
}

// Reachable returns what Reaches is true for, and the granted ports of the host, in a form that init can use.
func (p *Policy) Reachable() (list hosts.List) {
	if p.On(Offline) {
		return list
	}
	list = hosts.List{Allow: p.hostPatterns(Allow), Deny: p.hostPatterns(Deny)}
	for _, port := range p.Ports(HostPorts) {
		for _, target := range localTargets(port) {
			list.Allow = append(list.Allow, hosts.Only(target, int(port)))
		}
	}
	return list
}

func (p *Policy) hostPatterns(key Key) (patterns []hosts.Pattern) {
	for _, entry := range p.entries[key] {
		if pattern, ok := entry.value.(hosts.Pattern); ok {
			patterns = append(patterns, pattern)
		}
		sites, _ := entry.Sites()
		for _, site := range sites {
			patterns = append(patterns, site.pattern())
		}
	}
	return patterns
}

// Allows reports whether network.allow covers t.
func (p *Policy) Allows(t Target) bool {
	_, allowed := p.matchHost(Allow, t)
	return allowed
}

// ReachesName reports whether the command may ask for a name on any port at all.
func (p *Policy) ReachesName(name string) bool {
	// No pattern can name port 0, so it stands for every port that no pattern names.
	ports := []uint16{0, 80, 443}
	for _, entry := range p.entries[Allow] {
		if pattern, ok := entry.value.(hosts.Pattern); ok && pattern.Port > 0 {
			ports = append(ports, uint16(pattern.Port))
		}
		sites, _ := entry.Sites()
		for _, site := range sites {
			ports = append(ports, site.Port)
		}
	}
	slices.Sort(ports)
	isReached := func(port uint16) bool { return p.Reaches(Target{Name: name, Port: port}) }
	return slices.ContainsFunc(slices.Compact(ports), isReached)
}

// AllowsByName reports whether something narrower than "*" allows t.
func (p *Policy) AllowsByName(t Target) bool {
	return slices.ContainsFunc(p.entries[Allow], func(entry Entry) bool {
		pattern, isPattern := entry.value.(hosts.Pattern)
		return entry.coversHost(t) && (!isPattern || pattern.Name != "")
	})
}

// IsMirror reports whether t is a server that the user's own settings give for an allowed preset.
func (p *Policy) IsMirror(t Target) bool {
	return slices.ContainsFunc(p.entries[Allow], func(entry Entry) bool {
		sites, _ := entry.Sites()
		return slices.ContainsFunc(sites, func(site Site) bool { return site.Mirror && site.Target == t }) ||
			(entry.Origin == OwnProvider && entry.coversHost(t))
	})
}

// OwnProvider is the origin of a model's server that the user's own settings name. It counts as a mirror.
const OwnProvider = "the agent's provider"

func (p *Policy) matchHost(key Key, t Target) (Entry, bool) {
	for _, entry := range p.entries[key] {
		if entry.coversHost(t) {
			return entry, true
		}
	}
	return Entry{}, false
}

func (e Entry) coversHost(t Target) bool {
	if pattern, ok := e.value.(hosts.Pattern); ok {
		return pattern.Matches(t)
	}
	sites, _ := e.Sites()
	return slices.ContainsFunc(sites, func(site Site) bool { return site.covers(t) })
}

// Redirect returns the address that network.resolve gives t.
func (p *Policy) Redirect(t Target) (netip.AddrPort, bool) {
	for _, entry := range slices.Backward(p.entries[Resolve]) {
		if r, ok := entry.value.(redirect); ok && r.name == t.Name {
			if r.to.Port() == 0 {
				return netip.AddrPortFrom(r.to.Addr(), t.Port), true
			}
			return r.to, true
		}
	}
	return netip.AddrPort{}, false
}

// OpensPrivate reports whether network.private covers addr.
func (p *Policy) OpensPrivate(addr netip.Addr) bool {
	return slices.ContainsFunc(p.entries[Private], func(entry Entry) bool {
		prefix, ok := entry.value.(netip.Prefix)
		return ok && prefix.Contains(addr)
	})
}

// Loopback returns the addresses that localhost stands for.
func Loopback() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}

// localTargets returns a port of localhost under each of its names.
func localTargets(port uint16) []Target {
	targets := []Target{{Name: "localhost", Port: port}}
	for _, addr := range Loopback() {
		targets = append(targets, Target{Name: addr.String(), Addr: addr, Port: port})
	}
	return targets
}

// Port returns the value of an entry whose key lists ports.
func (e Entry) Port() uint16 {
	port, _ := e.value.(int)
	return uint16(port)
}

// Cancelled returns why a grant of a host port, a published port or a socket has no effect, or "" if it has one.
func (p *Policy) Cancelled(entry Entry) string {
	switch {
	case entry.Key != HostPorts && entry.Key != Publish && entry.Key != Sockets:
		return ""
	case p.On(Offline):
		return "the run is offline (" + p.Origin(Offline) + ")"
	case entry.Key != HostPorts:
		return ""
	}
	for _, target := range localTargets(entry.Port()) {
		if denial, denied := p.Denies(target); denied {
			return target.Name + " is denied (" + denial.Origin + ")"
		}
	}
	return ""
}

// Granted returns the entries of a key that are not cancelled.
func (p *Policy) Granted(key Key) []Entry {
	return slices.DeleteFunc(p.Entries(key), func(entry Entry) bool { return p.Cancelled(entry) != "" })
}

// Ports returns the granted ports of a key, each once.
func (p *Policy) Ports(key Key) (ports []uint16) {
	for _, entry := range p.Granted(key) {
		ports = append(ports, entry.Port())
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// AllowedPorts returns 80, 443, and every other port that network.allow names.
func (p *Policy) AllowedPorts() []uint16 {
	ports := []uint16{80, 443}
	for _, entry := range p.entries[Allow] {
		if host, ok := entry.value.(hosts.Pattern); ok && host.Port > 0 && !slices.Contains(ports, uint16(host.Port)) {
			ports = append(ports, uint16(host.Port))
		}
	}
	return ports
}
