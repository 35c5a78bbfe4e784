package policy

import (
	"net/netip"
	"slices"
)

// Denies returns the network.deny entry that covers t, if any.
func (p *Policy) Denies(t Target) (Entry, bool) { return p.matchHost(Deny, t) }

// Reaches reports whether the command may ask for t.
func (p *Policy) Reaches(t Target) bool {
	_, denied := p.Denies(t)
	return p.Allows(t) && !denied && !p.On(Offline)
}

// Allows reports whether network.allow covers t.
func (p *Policy) Allows(t Target) bool {
	_, allowed := p.matchHost(Allow, t)
	return allowed
}

func (p *Policy) matchHost(key Key, t Target) (Entry, bool) {
	for _, entry := range p.entries[key] {
		if pattern, ok := entry.value.(hostPattern); ok && pattern.matches(t) {
			return entry, true
		}
	}
	return Entry{}, false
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
