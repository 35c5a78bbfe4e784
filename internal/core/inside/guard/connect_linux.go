package guard

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// address is a copy of a struct sockaddr.
type address []byte

func (g *Guard) readAddress(a *arguments) (address, error) {
	const longest = 128
	if uint32(a[2]) > longest {
		return nil, unix.EINVAL
	}
	copied := make(address, uint32(a[2]))
	return copied, g.read(a[1], copied)
}

func (a address) family() uint16 {
	if len(a) < 2 {
		return unix.AF_UNSPEC
	}
	return binary.NativeEndian.Uint16(a)
}

// internet is invalid for an address of another family.
func (a address) internet() (to netip.AddrPort) {
	switch {
	case a.family() == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:8])), binary.BigEndian.Uint16(a[2:]))
	case a.family() == unix.AF_INET6 && len(a) >= 24:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(a[8:24])).Unmap(), binary.BigEndian.Uint16(a[2:]))
	}
	return to
}

func (a address) connect(socket int) error { return a.apply(unix.SYS_CONNECT, socket) }

func (a address) apply(call uintptr, socket int) error {
	for {
		_, _, errno := unix.Syscall(call, uintptr(socket), uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(len(a)))
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

func socketOption(socket, name int) int {
	value, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, name)
	return value
}

// connect may leave a call to the kernel only where Landlock confines sockets:
// another thread could swap in a Unix socket and its path.
func (g *Guard) connect(a *arguments) error {
	to, err := g.readAddress(a)
	if server := to.internet(); err == nil && g.NamePort != link.NamePort && server.Port() == link.NamePort && server.Addr().IsLoopback() {
		if socket, err := g.file(a.fd(0)); err == nil && socketOption(socket, unix.SO_PROTOCOL) == unix.IPPROTO_UDP {
			binary.BigEndian.PutUint16(to[2:], g.NamePort)
			return to.connect(socket)
		}
	}
	if g.ConfinesSockets && (err != nil || !g.isRouted(to.internet())) {
		// Most programs that look up a user ask for nscd first.
		if err == nil && to.path() != "" && to.path() != "/var/run/nscd/socket" {
			_, _ = g.judgeSocket(to.path()) // for the report
		}
		return errProceed
	} else if err != nil {
		return err
	}
	socket, err := g.file(a.fd(0))
	switch {
	case err != nil:
		return err
	case g.isRouted(to.internet()) && isTCP(socket, to.family()):
		return g.route(socket, to)
	case g.ConfinesSockets:
		return errProceed
	case to.family() == unix.AF_UNIX:
		return g.connectUnix(socket, to)
	}
	return g.connectTo(socket, -1, to.connect)
}

// isRouted is true for an address that only the gateway can lead to. Init listens
// on a host port too, but could not tell the caller that the host refused.
func (g *Guard) isRouted(to netip.AddrPort) bool {
	switch addr := to.Addr(); {
	case !to.IsValid(), addr == netip.AddrFrom4(link.OwnIPv4), addr == netip.AddrFrom16(link.OwnIPv6):
		return false
	case addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr == netip.IPv6Loopback():
		return slices.Contains(g.HostPorts, to.Port())
	default:
		return !addr.IsLoopback() && !addr.IsUnspecified()
	}
}

func isTCP(socket int, family uint16) bool {
	protocol := socketOption(socket, unix.SO_PROTOCOL)
	return (protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_MPTCP) && socketOption(socket, unix.SO_DOMAIN) == int(family)
}

// connectTo makes a connection, in the background if that can block. The job needs file, unless that is -1.
func (g *Guard) connectTo(socket, file int, job func(socket int) error) error {
	flags, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	if kind := socketOption(socket, unix.SO_TYPE); flags&unix.O_NONBLOCK != 0 || (kind != unix.SOCK_STREAM && kind != unix.SOCK_SEQPACKET) {
		g.unlock() // another thread can still make it block
		return g.fresh.used(socket, job(socket))
	}
	return g.detach(func(notification) error { return g.fresh.used(socket, job(socket)) }, socket, file)
}

// detach keeps some of the call's descriptors open for work in the background.
func (g *Guard) detach(work func(notification) error, fds ...int) error {
	if g.waiting.Load() >= maxWaiting {
		return unix.EAGAIN
	}
	g.opened = slices.DeleteFunc(g.opened, func(fd int) bool { return slices.Contains(fds, fd) })
	return g.inBackground(func(n notification) (int, error) {
		defer link.CloseAll(fds)
		return 0, work(n)
	})
}

func loopback(family, port uint16) unix.Sockaddr {
	if family == unix.AF_INET6 {
		return &unix.SockaddrInet6{Port: int(port), Addr: [16]byte{10: 0xff, 0xff, 127, 0, 0, 1}}
	}
	return &unix.SockaddrInet4{Port: int(port), Addr: [4]byte{127, 0, 0, 1}}
}

func connectLoopback(socket int, to unix.Sockaddr) error {
	if _, isIPv6 := to.(*unix.SockaddrInet6); isIPv6 {
		_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	if err := unix.Connect(socket, to); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	return nil
}

// route connects a socket to the gateway, and fails the call if the gateway does not take it further.
func (g *Guard) route(socket int, to address) (err error) {
	gateway := loopback(to.family(), link.GatewayPort)
	if g.view != nil {
		gateway, err = g.joinGateway(socket, to.family(), link.GatewayPort)
	} else {
		err = connectLoopback(socket, gateway)
	}
	if err != nil {
		return err
	}
	r := &routing{socket: socket, gateway: gateway, unsent: link.Route(to.internet())}
	// Most answers come at once, and the other calls can wait that long.
	if err := r.advance(time.Millisecond); !errors.Is(err, unix.EAGAIN) {
		return g.fresh.used(socket, err)
	}
	err = g.detach(func(n notification) error {
		const step, patience = 100 * time.Millisecond, 30 * time.Second
		for start := time.Now(); time.Since(start) < patience && g.listener.isWaiting(n.id); {
			if err := r.advance(step); !errors.Is(err, unix.EAGAIN) {
				return g.fresh.used(socket, err)
			}
		}
		return r.fail(unix.ETIMEDOUT)
	}, socket)
	if !errors.Is(err, errAnswered) {
		return r.fail(err)
	}
	return err
}

// routing is a connection to the gateway that has had no answer yet.
type routing struct {
	socket  int
	gateway unix.Sockaddr
	unsent  []byte
}

// advance returns EAGAIN if the answer has not come in that time.
func (r *routing) advance(wait time.Duration) error {
	event := int16(unix.POLLOUT)
	if r.unsent != nil {
		if err := unix.Sendto(r.socket, r.unsent, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil); err == nil {
			r.unsent = nil
		} else if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINPROGRESS) {
			return r.fail(err)
		}
	}
	if r.unsent == nil {
		event = unix.POLLIN
	}
	timeout := unix.NsecToTimespec(int64(wait))
	_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(r.socket), Events: event}}, &timeout, nil)
	var answer [1]byte
	size, _, err := unix.Recvfrom(r.socket, answer[:], unix.MSG_DONTWAIT)
	switch outcome := link.Outcome(answer[0]); {
	case errors.Is(err, unix.EAGAIN):
		return err
	case size != 1, outcome == link.Rejected:
		return r.fail(unix.ECONNREFUSED)
	case outcome == link.Blocked:
		return r.fail(unix.EACCES)
	case outcome != link.Connected:
		return r.fail(unix.EHOSTUNREACH)
	}
	// A socket that does not block counts as connected only after a second call.
	_ = unix.Connect(r.socket, r.gateway)
	return nil
}

// fail leaves the socket as a failed connect would: ready for another try.
func (r *routing) fail(cause error) error {
	_ = make(address, unix.SizeofSockaddrInet6).connect(r.socket) // AF_UNSPEC dissolves the connection
	socketOption(r.socket, unix.SO_ERROR)
	return cause
}
