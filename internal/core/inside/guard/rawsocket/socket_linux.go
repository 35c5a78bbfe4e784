package rawsocket

import (
	"errors"

	"golang.org/x/sys/unix"
)

// TypeMask takes the flags off a socket's type.
const TypeMask = 0xf

// Option returns a socket's SO_ option, or 0.
func Option(socket, name int) int {
	value, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, name)
	return value
}

// Loopback returns 127.0.0.1 in the form that a socket of that family takes.
func Loopback(family, port uint16) unix.Sockaddr {
	if family == unix.AF_INET6 {
		return &unix.SockaddrInet6{Port: int(port), Addr: [16]byte{10: 0xff, 0xff, 127, 0, 0, 1}}
	}
	return &unix.SockaddrInet4{Port: int(port), Addr: [4]byte{127, 0, 0, 1}}
}

// ConnectLoopback starts to connect a socket to an address from Loopback.
func ConnectLoopback(socket int, to unix.Sockaddr) error {
	if _, isIPv6 := to.(*unix.SockaddrInet6); isIPv6 {
		_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	if err := unix.Connect(socket, to); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	return nil
}

// StandIn marks a sequenced-packet Unix socket that the command got in place of a datagram socket. The mark is the
// socket's priority, which means nothing else on a Unix socket.
type StandIn int

// What a socket can stand in for.
const (
	ForUnixDatagram StandIn = 5
	ForUDP          StandIn = 6
)

// StandInType returns the type of a stand-in, with the flags of the type that was asked for.
func StandInType(asked int) int { return asked&^TypeMask | unix.SOCK_SEQPACKET }

// Mark puts the mark on a socket.
func (s StandIn) Mark(socket int) error {
	return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PRIORITY, int(s))
}

// Is reports whether a socket has the mark.
func (s StandIn) Is(socket int) bool {
	return Option(socket, unix.SO_TYPE) == unix.SOCK_SEQPACKET && Option(socket, unix.SO_PRIORITY) == int(s)
}
