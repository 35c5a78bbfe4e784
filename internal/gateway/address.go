package gateway

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// notPublic lists the ranges that are special-purpose, or that hold a cloud's metadata service.
var notPublic = sync.OnceValue(func() (ranges []netip.Prefix) {
	for _, text := range []string{
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
		"192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15",
		"198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
		"168.63.129.16/32", // Azure's platform address
		"2001::/23", "2001:db8::/32", "3fff::/20",
	} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
})

func isPublic(addr netip.Addr) bool {
	addr = embeddedIPv4(addr)
	// All of public IPv6 lies in 2000::/3.
	if !addr.IsValid() || (addr.Is6() && addr.As16()[0]>>5 != 1) {
		return false
	}
	return !slices.ContainsFunc(notPublic(), func(special netip.Prefix) bool { return special.Contains(addr) })
}

// embeddedIPv4 returns the IPv4 address that a mapped, NAT64 or 6to4 address stands for, else addr.
func embeddedIPv4(addr netip.Addr) netip.Addr {
	switch b := addr.As16(); {
	case !addr.Is6():
		return addr
	case [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[0] == 0x20 && b[1] == 0x02:
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr.Unmap()
}

// ownAddresses returns the host's addresses, where its services listen too.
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
