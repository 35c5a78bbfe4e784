package guard

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/inside/guard/rawsocket"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// sockets serves bind and connect. Connections that would leave the sandbox go to the router. Unix sockets are judged
// here, unless Landlock does that, and then the guard only reports.
type sockets struct {
	*router
	call     *notify.Call
	areas    *areas
	reporter *reporter
	resolver *resolver
	files    *files

	guardsWrites     bool
	landlockConfines bool
	namePort         uint16

	own ownSockets
}

// connect may leave a call to the kernel only if Landlock confines sockets. Otherwise another thread could swap in a
// Unix socket, and the path of one of the host's.
func (s *sockets) connect(a *notify.Args) error {
	to, err := rawsocket.ReadAddress(&s.call.Caller, a)
	if err != nil {
		if s.landlockConfines {
			return notify.ErrContinue
		}
		return err
	}
	server := to.Internet()
	if s.namePort != link.NamePort && server.Port() == link.NamePort && server.Addr().IsLoopback() {
		socket, err := s.call.File(a.Int(0))
		if err == nil && rawsocket.Option(socket, unix.SO_PROTOCOL) == unix.IPPROTO_UDP {
			to.SetPort(s.namePort)
			return to.Connect(socket)
		}
	}
	if s.landlockConfines && !s.IsRouted(server) {
		// Most programs that look up a user ask for nscd first.
		if name := to.Path(); name != "" && name != "/var/run/nscd/socket" {
			_, _ = s.openIfAllowed(name) // for the report
		}
		return notify.ErrContinue
	}
	socket, err := s.call.File(a.Int(0))
	switch {
	case err != nil:
		return err
	case s.IsRouted(server) && isTCP(socket, to.Family()):
		return s.connectByGateway(socket, to)
	case s.landlockConfines:
		return notify.ErrContinue
	case to.Family() == unix.AF_UNIX:
		return s.ConnectUnix(socket, to)
	}
	return s.ConnectUnjudged(socket, to) // the network namespace has no way out
}

func isTCP(socket int, family uint16) bool {
	protocol := rawsocket.Option(socket, unix.SO_PROTOCOL)
	if protocol != unix.IPPROTO_TCP && protocol != unix.IPPROTO_MPTCP {
		return false
	}
	return rawsocket.Option(socket, unix.SO_DOMAIN) == int(family)
}

func (s *sockets) bind(a *notify.Args) error {
	to, err := rawsocket.ReadAddress(&s.call.Caller, a)
	if err != nil || (to.Path() == "" && to.Internet().Port() != link.NamePort) {
		return notify.ErrContinue
	}
	socket, err := s.call.File(a.Int(0))
	if err != nil {
		return err
	}
	if to.Path() != "" {
		return s.BindPath(socket, to)
	}
	// This lets the command share the port with the sandbox's name server.
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	return notify.ErrContinue
}

// serveSocket is for Unix datagram sockets. Those can send to any path, in an argument that no filter sees. So unless
// Landlock checks that, the command gets a sequenced-packet socket, which serves as well in a pair and for ioctls.
func (s *sockets) serveSocket(a *notify.Args) error {
	fd, err := s.call.Keep(unix.Socket(unix.AF_UNIX, rawsocket.StandInType(a.Int(1)), a.Int(2)))
	if err != nil {
		return err
	}
	_ = rawsocket.ForUnixDatagram.Mark(fd)
	return s.call.Give(fd, a.Int(1))
}

func (s *sockets) ServeSocketPair(a *notify.Args) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, rawsocket.StandInType(a.Int(1)), a.Int(2))
	if err != nil {
		return err
	}
	defer link.CloseAll(pair[:])
	var numbers []byte
	for _, fd := range pair {
		number, err := s.call.Pending().AddFD(fd, a.Int(1))
		if err != nil {
			return err
		}
		numbers = binary.NativeEndian.AppendUint32(numbers, uint32(number))
	}
	return s.call.Caller.Write(a[3], numbers)
}

// refuseStandIn returns an error if a socket from serveSocket is used with a path.
func (s *sockets) refuseStandIn(socket int, to rawsocket.Address) error {
	if s.landlockConfines || to.Path() == "" || !rawsocket.ForUnixDatagram.Is(socket) {
		return nil
	}
	s.reporter.Report(link.DatagramSocket, to.Path(), "")
	return unix.EPROTONOSUPPORT
}
