package rawsocket

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
)

// Address is a copy of a struct sockaddr.
type Address []byte

// ReadAddress copies the address that a bind or a connect names.
func ReadAddress(caller *notify.Caller, a *notify.Args) (Address, error) {
	const longest = 128
	size := uint32(a[2])
	if size > longest {
		return nil, unix.EINVAL
	}
	copied := make(Address, size)
	return copied, caller.Read(a[1], copied)
}

// UnixAddress returns the address of the socket at a path.
func UnixAddress(name string) Address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...)
}

// Family returns one of the AF_ values.
func (a Address) Family() uint16 {
	if len(a) < 2 {
		return unix.AF_UNSPEC
	}
	return binary.NativeEndian.Uint16(a)
}

// Internet returns the zero value for an address that is neither IPv4 nor IPv6.
func (a Address) Internet() netip.AddrPort {
	const shortestIPv6 = 24 // the scope may be left out
	switch {
	case a.Family() == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:8])), binary.BigEndian.Uint16(a[2:]))
	case a.Family() == unix.AF_INET6 && len(a) >= shortestIPv6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(a[8:24])).Unmap(), binary.BigEndian.Uint16(a[2:]))
	}
	return netip.AddrPort{}
}

// SetPort changes the port of an Internet address.
func (a Address) SetPort(port uint16) { binary.BigEndian.PutUint16(a[2:], port) }

// Path returns "" for all but a Unix address that names a file.
func (a Address) Path() string {
	if a.Family() != unix.AF_UNIX || len(a) > unix.SizeofSockaddrUnix {
		return ""
	}
	name, _, _ := bytes.Cut(a[2:], []byte{0})
	return string(name)
}

// Connect connects a socket to the address.
func (a Address) Connect(socket int) error { return a.apply(unix.SYS_CONNECT, socket) }

// Bind binds a socket to the address.
func (a Address) Bind(socket int) error { return a.apply(unix.SYS_BIND, socket) }

func (a Address) apply(call uintptr, socket int) error {
	for {
		_, _, errno := unix.Syscall(call,
			uintptr(socket), uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(len(a)))
		if errno == 0 {
			return nil
		}
		if errno != unix.EINTR {
			return errno
		}
	}
}
