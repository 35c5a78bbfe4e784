package hosts

import (
	"net/netip"
	"strings"
)

// Pattern is one value of network.allow or network.deny.
type Pattern struct {
	Name     string // "" for every name
	Children bool   // Name's subdomains, and not Name itself
	Addrs    netip.Prefix
	Port     int
}

// The values of Pattern.Port that stand for several ports.
const (
	WebPorts = 0
	AnyPort  = -1
)

// Only returns the pattern for t's host at a port.
func Only(t Target, port int) Pattern {
	return Pattern{Name: t.Name, Addrs: netip.PrefixFrom(t.Addr, t.Addr.BitLen()), Port: port}
}

// Matches reports whether the pattern covers t. A pattern for names covers no address.
func (p Pattern) Matches(t Target) bool {
	if !p.HasPort(int(t.Port)) {
		return false
	}
	switch {
	case p.Addrs.IsValid() || t.Addr.IsValid():
		return p.Addrs.Contains(t.Addr)
	case p.Children:
		return strings.HasSuffix(t.Name, "."+p.Name)
	}
	return p.Name == "" || p.Name == t.Name
}

// HasPort reports whether the pattern covers a port, or all that another pattern's Port stands for.
func (p Pattern) HasPort(port int) bool {
	return p.Port == AnyPort || p.Port == port || (p.Port == WebPorts && isWebPort(port))
}
