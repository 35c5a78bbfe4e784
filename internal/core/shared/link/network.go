package link

import (
	"encoding/binary"
	"net/netip"
)

// GatewayPort is the gateway's port on the sandbox's own loopback. It lies above the ports that the kernel hands out,
// and above the usual ports of servers.
const GatewayPort = 61080

// Init adds these addresses to the loopback if the policy allows any host. Without them, glibc would look up no name,
// as it skips an address family in which the machine has only localhost's address.
var (
	OwnIPv4 = [4]byte{198, 18, 0, 1}
	OwnIPv6 = [16]byte{0xfd, 0xc0, 15: 1}
)

// NamePort is the name server's port. Where init may not bind it, the name server listens on SpareNamePort, and the
// guard redirects clients there.
const (
	NamePort      = 53
	SpareNamePort = 61053
)

// Datagrams is the Text of a Listening or an Accepted message that is about the name server.
const Datagrams = "udp"

// The guard redirects to the gateway any TCP connection that would leave the sandbox, and first sends a route on it:
// RouteMark, the address in 16 bytes, and the port. The gateway answers with one Outcome. A command gains nothing by
// forging a route.
const (
	RouteMark = 0xC0
	RouteSize = 19
)

// SignMark starts a request on the gateway's port that is for the supervisor's signer of commits.
const SignMark = 0xC1

// SignerRole is the first argument that makes the binary git's signing program in a sandbox. SignerVariable has the
// gateway's address for it.
const (
	SignerRole     = "cordon-git-signer"
	SignerVariable = "CORDON_SIGNER"
)

// HookMark starts a request on the gateway's port that comes from a whole agent's hook.
const HookMark = 0xC2

// HookRole is the first argument that makes the binary an agent's hook. The script at HookPath starts it so, and
// HookVariable has that path, which differs on a backend with no mounts.
const (
	HookRole     = "cordon-agent-hook"
	HookPath     = OwnDir + "/hook"
	HookVariable = "CORDON_HOOK"
)

// Outcome is the gateway's answer to a route.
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

// Destination is the inverse of Route.
func Destination(route [RouteSize]byte) netip.AddrPort {
	addr := netip.AddrFrom16([16]byte(route[1:17])).Unmap()
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(route[17:]))
}
