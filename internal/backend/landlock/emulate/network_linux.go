package emulate

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/inside/guard/rawsocket"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// network stands in for a network namespace. It makes every socket, and performs each bind, listen and connect. TCP
// stays on the host's loopback, where it reaches only the sandbox's own servers and the gateway. In place of a UDP
// socket the command gets a connection to the name server.
type network struct {
	call            *notify.Call
	sockets         guard.SocketService
	reporter        guard.ReportService
	hand            func(message *link.Message, fds ...int)
	credentialPorts []uint16

	copies socketCopies
	// listening has the inode numbers of the sandbox's own servers.
	listening map[uint64]bool
	// abstractPrefix stands in for a namespace of abstract sockets. It is "" until it is needed.
	abstractPrefix string
}

func (n *network) handlers() []notify.Handler {
	return []notify.Handler{
		notify.Always(unix.SYS_SOCKET, n.socket),
		notify.OnUnixDatagrams(unix.SYS_SOCKETPAIR, n.sockets.ServeSocketPair),
		notify.Always(unix.SYS_BIND, n.bind),
		notify.Always(unix.SYS_LISTEN, n.listen),
		notify.Always(unix.SYS_CONNECT, n.connect),
	}
}

func (n *network) socket(a *notify.Args) error {
	fd, err := n.makeSocket(a.Int(0), a.Int(1)|unix.SOCK_CLOEXEC, a.Int(2))
	if err != nil {
		return err
	}
	number, err := n.call.Pending().AddFD(fd, a.Int(1))
	if err != nil {
		_ = unix.Close(fd)
		return err
	}
	n.call.SetResult(number)
	n.copies.add(fd, n.call.Caller.PID(), number)
	return nil
}

func (n *network) makeSocket(family, typeAndFlags, protocol int) (int, error) {
	isInternet := family == unix.AF_INET || family == unix.AF_INET6
	switch kind := typeAndFlags & rawsocket.TypeMask; {
	case family == unix.AF_UNIX && (kind == unix.SOCK_DGRAM || kind == unix.SOCK_RAW):
		fd, err := unix.Socket(family, rawsocket.StandInType(typeAndFlags), protocol)
		if err == nil {
			_ = rawsocket.ForUnixDatagram.Mark(fd)
		}
		return fd, err
	case isInternet && kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP):
		return n.makeUDPStandIn(typeAndFlags)
	case isInternet && kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP):
		return makeLoopbackSocket(family, typeAndFlags, protocol)
	case family == unix.AF_UNIX, family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE:
		return unix.Socket(family, typeAndFlags, protocol)
	}
	return -1, unix.EPROTONOSUPPORT
}

func makeLoopbackSocket(family, typeAndFlags, protocol int) (int, error) {
	fd, err := unix.Socket(family, typeAndFlags, protocol)
	if err != nil {
		return -1, err
	}
	if err := unix.BindToDevice(fd, "lo"); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// makeUDPStandIn returns one end of a pair, and hands the other to the supervisor's name server.
func (n *network) makeUDPStandIn(typeAndFlags int) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, rawsocket.StandInType(typeAndFlags), 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pair[1])
	n.hand(&link.Message{Kind: link.Accepted, Number: link.NamePort, Text: link.Datagrams}, pair[1])
	return pair[0], rawsocket.ForUDP.Mark(pair[0])
}

// callersSocket returns the socket that the call's first argument names. See socketCopies.open.
func (n *network) callersSocket(a *notify.Args) (int, error) {
	return n.call.Keep(n.copies.open(n.call.Caller.TID(), a.Int(0)))
}

// privateAbstract moves an abstract Unix address under a prefix that the host's processes do not know.
func (n *network) privateAbstract(a rawsocket.Address) rawsocket.Address {
	if n.abstractPrefix == "" {
		n.abstractPrefix = "\x00" + rand.Text()[:12] + "/"
	}
	name := string(a[2:])
	if name == "" || strings.HasPrefix(name, n.abstractPrefix) {
		return a
	}
	if len(a)+len(n.abstractPrefix) > unix.SizeofSockaddrUnix {
		name = fmt.Sprintf("%x", sha256.Sum256(a))
	}
	return rawsocket.UnixAddress(n.abstractPrefix + strings.TrimPrefix(name, "\x00"))
}

func (n *network) bind(a *notify.Args) error {
	to, err := rawsocket.ReadAddress(&n.call.Caller, a)
	if err != nil {
		return err
	}
	socket, err := n.callersSocket(a)
	switch {
	case errors.Is(err, unix.EISCONN):
		return unix.EINVAL // it has an address already
	case err != nil:
		return err
	case rawsocket.ForUDP.Is(socket):
		return n.bindUDP(to.Internet().Port())
	case to.Path() != "":
		return neverContinue(n.sockets.BindPath(socket, to))
	case to.Family() == unix.AF_UNIX:
		to = n.privateAbstract(to)
	}
	err = to.Bind(socket)
	if errors.Is(err, unix.EADDRINUSE) {
		n.copies.prune() // the copy of a socket that the command has closed may have that address
		err = to.Bind(socket)
	}
	return err
}

func (n *network) bindUDP(port uint16) error {
	if port == 0 {
		return nil
	}
	n.reporter.Report(link.HostDatagrams, strconv.Itoa(int(port)), "")
	return unix.EACCES
}

func (n *network) listen(a *notify.Args) error {
	socket, err := n.callersSocket(a)
	if errors.Is(err, unix.EISCONN) {
		return nil // only its backlog would change
	}
	if err != nil {
		return err
	}
	// With SO_REUSEPORT, it would get some of the clients of a server of the host's.
	if port := portOf(socket); port != 0 && n.hasHostServer(listenersOn(port)) {
		return unix.EADDRINUSE
	}
	if err := unix.Listen(socket, a.Int(1)); err != nil {
		return err
	}
	n.listening[n.copies.drop(socket)] = true
	return nil
}

func (n *network) hasHostServer(listeners []uint64) bool {
	return slices.ContainsFunc(listeners, func(inode uint64) bool { return !n.listening[inode] })
}

func (n *network) connect(a *notify.Args) error {
	to, err := rawsocket.ReadAddress(&n.call.Caller, a)
	if err != nil {
		return err
	}
	socket, err := n.callersSocket(a)
	if err != nil {
		return err
	}
	switch family := rawsocket.Option(socket, unix.SO_DOMAIN); {
	case rawsocket.ForUDP.Is(socket):
		if to.Internet().Port() != link.NamePort {
			return unix.ENETUNREACH
		}
		n.copies.drop(socket)
		return nil
	case family == unix.AF_NETLINK, to.Family() == unix.AF_UNSPEC:
		return to.Connect(socket)
	case family != int(to.Family()):
		return unix.EAFNOSUPPORT
	case family == unix.AF_UNIX && to.Path() == "":
		return n.sockets.ConnectUnix(socket, n.privateAbstract(to))
	case family == unix.AF_UNIX:
		return n.sockets.ConnectUnix(socket, to)
	}
	return n.connectTCP(socket, to)
}

func (n *network) connectTCP(socket int, to rawsocket.Address) error {
	switch server := to.Internet(); {
	case !server.IsValid():
		return unix.EINVAL
	case n.sockets.IsRouted(server) || !isLocal(server.Addr()):
		gateway, err := n.joinGateway(socket, to.Family(), link.GatewayPort)
		if err != nil {
			return err
		}
		return n.sockets.Route(socket, gateway, server)
	case server.Port() == link.GatewayPort || slices.Contains(n.credentialPorts, server.Port()):
		gateway, err := n.joinGateway(socket, to.Family(), server.Port())
		if err != nil {
			return err
		}
		_ = unix.Connect(socket, gateway) // a non-blocking socket counts as connected only after a second call
		n.copies.drop(socket)
		return nil
	default:
		if listeners := listenersOn(server.Port()); len(listeners) == 0 || n.hasHostServer(listeners) {
			return unix.ECONNREFUSED
		}
		return n.sockets.ConnectUnjudged(socket, to)
	}
}

func isLocal(addr netip.Addr) bool { return addr.IsLoopback() || addr.IsUnspecified() }

// joinGateway connects a socket to a port that is open for it alone, and hands the supervisor the other end as if it
// had come to asPort. A port that stayed open would lend the run's hosts and credentials to any process of the host's.
func (n *network) joinGateway(socket int, family, asPort uint16) (unix.Sockaddr, error) {
	listener, err := n.call.Keep(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		unix.Bind(listener, rawsocket.Loopback(unix.AF_INET, 0)),
		unix.Listen(listener, unix.SOMAXCONN),
		unix.SetsockoptTimeval(listener, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 1}))
	if err != nil {
		return nil, err
	}
	gateway := rawsocket.Loopback(family, portOf(listener))
	if err := rawsocket.ConnectLoopback(socket, gateway); err != nil {
		return nil, err
	}
	accepted, err := acceptFrom(listener, socket)
	if err != nil {
		return nil, err
	}
	defer unix.Close(accepted)
	n.hand(&link.Message{Kind: link.Accepted, Number: int64(asPort)}, accepted)
	return gateway, nil
}
