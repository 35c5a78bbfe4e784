package gateway

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// ranges is a list of address prefixes. It is parsed at first use, to keep that work out of start-up.
type ranges struct {
	texts    []string
	once     sync.Once
	prefixes []netip.Prefix
}

func (r *ranges) contains(addr netip.Addr) bool {
	r.once.Do(func() {
		for _, text := range r.texts {
			r.prefixes = append(r.prefixes, netip.MustParsePrefix(text))
		}
	})
	return slices.ContainsFunc(r.prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// The ranges that are not public. A network may use lanRanges for its own machines. specialRanges lead to this machine,
// to a cloud's metadata service, or nowhere.
var (
	lanRanges = ranges{texts: []string{
		"10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7",
		"192.0.2.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20",
	}}
	specialRanges = ranges{texts: []string{
		"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "192.0.0.0/24", "192.88.99.0/24", "224.0.0.0/3", "2001::/23",
		// The metadata services of Azure, Alibaba, AWS and Google.
		"168.63.129.16/32", "100.100.100.200/32", "fd00:ec2::/32", "fd20:ce::254/128",
	}}
)

func isPublic(addr netip.Addr) bool {
	addr = embeddedIPv4(addr)
	// All of public IPv6 lies in 2000::/3.
	if !addr.IsValid() || (addr.Is6() && addr.As16()[0]>>5 != 1) {
		return false
	}
	return !lanRanges.contains(addr) && !specialRanges.contains(addr)
}

// isLAN is true for an address that another machine on a private network may have.
func isLAN(addr netip.Addr) bool {
	addr = embeddedIPv4(addr)
	return lanRanges.contains(addr) && !specialRanges.contains(addr)
}

// embeddedIPv4 returns the IPv4 address that a mapped, NAT64 or 6to4 address stands for, else addr.
func embeddedIPv4(addr netip.Addr) netip.Addr {
	b := addr.As16()
	switch {
	case !addr.Is6():
		return addr
	case [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[0] == 0x20 && b[1] == 0x02:
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr.Unmap()
}

// ownAddresses returns the addresses of the host's interfaces.
func ownAddresses() ([]netip.Addr, error) {
	assigned, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, address := range assigned {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, embeddedIPv4(prefix.Addr()))
		}
	}
	return own, err
}
