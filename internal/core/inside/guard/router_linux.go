package guard

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/inside/guard/rawsocket"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// router makes the command's connections without holding up other calls. For a destination outside the sandbox, it
// connects the socket to the gateway and sends the destination ahead of the command's data. The gateway judges it.
type router struct {
	emulator  Emulator
	call      *notify.Call
	lock      *workspaceLock
	hostPorts []uint16
}

// IsRouted includes the allowed ports of the host's loopback. Init listens on those too, but that way it could not
// tell the caller that the host refused.
func (r *router) IsRouted(to netip.AddrPort) bool {
	switch addr := to.Addr(); {
	case !to.IsValid(), addr == netip.AddrFrom4(link.OwnIPv4), addr == netip.AddrFrom16(link.OwnIPv6):
		return false
	case addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr == netip.IPv6Loopback():
		return slices.Contains(r.hostPorts, to.Port())
	default:
		return !addr.IsLoopback() && !addr.IsUnspecified()
	}
}

func (r *router) ConnectUnjudged(socket int, to rawsocket.Address) error {
	return r.connectKeeping(socket, to, -1)
}

// connectKeeping is ConnectUnjudged for an address that is good only while file is open. file may be -1.
func (r *router) connectKeeping(socket int, to rawsocket.Address, file int) error {
	flags, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	kind := rawsocket.Option(socket, unix.SO_TYPE)
	if flags&unix.O_NONBLOCK != 0 || (kind != unix.SOCK_STREAM && kind != unix.SOCK_SEQPACKET) {
		r.lock.release() // another thread can still make the socket block
		return r.noteOutcome(socket, to.Connect(socket))
	}
	if r.call.IsBackgroundFull() {
		return unix.EAGAIN
	}
	connect := func(notify.Pending) (int, error) { return 0, r.noteOutcome(socket, to.Connect(socket)) }
	return r.call.InBackground(connect, socket, file)
}

// noteOutcome passes on the error of a connect. The background may call it.
func (r *router) noteOutcome(socket int, err error) error {
	if r.emulator != nil && (err == nil || errors.Is(err, unix.EINPROGRESS)) {
		r.emulator.Connected(socket)
	}
	return err
}

func (r *router) connectByGateway(socket int, to rawsocket.Address) error {
	gateway := rawsocket.Loopback(to.Family(), link.GatewayPort)
	if err := rawsocket.ConnectLoopback(socket, gateway); err != nil {
		return err
	}
	return r.Route(socket, gateway, to.Internet())
}

func (r *router) Route(socket int, gateway unix.Sockaddr, to netip.AddrPort) error {
	request := &routeRequest{socket: socket, gateway: gateway, unsent: link.Route(to)}
	// Most verdicts come at once, and other calls can wait that long.
	if err := request.advance(time.Millisecond); !errors.Is(err, unix.EAGAIN) {
		return r.noteOutcome(socket, err)
	}
	if r.call.IsBackgroundFull() {
		return request.fail(unix.EAGAIN)
	}
	return r.call.InBackground(func(call notify.Pending) (int, error) {
		const step, timeout = 100 * time.Millisecond, 30 * time.Second
		for start := time.Now(); time.Since(start) < timeout && call.IsWaiting(); {
			if err := request.advance(step); !errors.Is(err, unix.EAGAIN) {
				return 0, r.noteOutcome(socket, err)
			}
		}
		return 0, request.fail(unix.ETIMEDOUT)
	}, socket)
}

// routeRequest is a connection to the gateway that has had no verdict yet.
type routeRequest struct {
	socket  int
	gateway unix.Sockaddr
	unsent  []byte
}

// advance sends the destination and reads the verdict. It returns EAGAIN if that has not come within the time.
func (r *routeRequest) advance(wait time.Duration) error {
	if r.unsent != nil {
		err := unix.Sendto(r.socket, r.unsent, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil)
		if err == nil {
			r.unsent = nil
		} else if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINPROGRESS) {
			return r.fail(err)
		}
	}
	event := int16(unix.POLLOUT)
	if r.unsent == nil {
		event = unix.POLLIN
	}
	timeout := unix.NsecToTimespec(int64(wait))
	_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(r.socket), Events: event}}, &timeout, nil)
	var verdict [1]byte
	size, _, err := unix.Recvfrom(r.socket, verdict[:], unix.MSG_DONTWAIT)
	switch outcome := link.Outcome(verdict[0]); {
	case errors.Is(err, unix.EAGAIN):
		return err
	case size != 1, outcome == link.Rejected:
		return r.fail(unix.ECONNREFUSED)
	case outcome == link.Blocked:
		return r.fail(unix.EACCES)
	case outcome != link.Connected:
		return r.fail(unix.EHOSTUNREACH)
	}
	// A non-blocking socket counts as connected only after a second call.
	_ = unix.Connect(r.socket, r.gateway)
	return nil
}

// fail leaves the socket as a failed connect would: ready for another try.
func (r *routeRequest) fail(cause error) error {
	unspecified := make(rawsocket.Address, unix.SizeofSockaddrInet6)
	_ = unspecified.Connect(r.socket)         // AF_UNSPEC dissolves the connection
	rawsocket.Option(r.socket, unix.SO_ERROR) // reading the error clears it
	return cause
}
