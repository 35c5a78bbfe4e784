package link

import (
	"encoding/binary"
	"net/netip"
)

// GatewayPort is on the sandbox's own loopback, above the ports that the kernel
// hands out and those that servers favour.
const GatewayPort = 61080

// Init gives these to the loopback where any host is allowed, since glibc looks
// up no name in a family of which it has only localhost's address.
var (
	OwnIPv4 = [4]byte{198, 18, 0, 1}
	OwnIPv6 = [16]byte{0xfd, 0xc0, 15: 1}
)

// NamePort is the stub's port. Where init may not bind that, the stub is on SpareNamePort, and the guard sends clients there.
const (
	NamePort      = 53
	SpareNamePort = 61053
)

// Datagrams marks the Listening message that carries the stub's socket.
const Datagrams = "udp"

// Init points a TCP connection that would leave the sandbox at the gateway, and
// opens it with a route: RouteMark, the address in 16 bytes, and the port. The
// gateway answers with one Outcome. A command gains nothing by forging a route.
const (
	RouteMark = 0xC0
	RouteSize = 19
)

// Outcome is what the gateway says to a route.
type Outcome byte

// The outcomes.
const (
	Connected Outcome = iota
	Blocked
	Rejected // by the server
	Unreachable
)

// Route returns the bytes that ask for a destination.
func Route(to netip.AddrPort) []byte {
	addr := to.Addr().As16()
	return binary.BigEndian.AppendUint16(append([]byte{RouteMark}, addr[:]...), to.Port())
}

// Destination undoes Route.
func Destination(route [RouteSize]byte) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(route[1:17])).Unmap(), binary.BigEndian.Uint16(route[17:]))
}
