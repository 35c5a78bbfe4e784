package guard

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// With no network namespace, the guard performs each bind, listen and connect. TCP stays on the
// loopback, and reaches only the sandbox's own servers and the gateway. UDP is a line to the name server.

func hostNetworkCalls() []call {
	return []call{
		always(unix.SYS_SOCKET, (*Guard).makeSocket), onDatagrams(unix.SYS_SOCKETPAIR, (*Guard).socketPair),
		always(unix.SYS_BIND, (*Guard).bindOnHost), always(unix.SYS_LISTEN, (*Guard).listenOnHost), always(unix.SYS_CONNECT, (*Guard).connectOnHost),
	}
}

// namesMark is like standInMark, for what stands in for a UDP socket.
const namesMark = 6

func (g *Guard) makeSocket(a *arguments) error {
	family, kind, protocol := a.fd(0), a.fd(1), a.fd(2)
	isInternet := family == unix.AF_INET || family == unix.AF_INET6
	var fd int
	var err error
	switch plain := kind & socketTypeMask; {
	case family == unix.AF_UNIX && (plain == unix.SOCK_DGRAM || plain == unix.SOCK_RAW):
		if fd, err = unix.Socket(family, standInType(a)|unix.SOCK_CLOEXEC, protocol); err == nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PRIORITY, standInMark)
		}
	case isInternet && plain == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP):
		fd, err = g.nameLine(kind)
	case isInternet && plain == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP):
		if fd, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol); err == nil {
			if err = unix.BindToDevice(fd, "lo"); err != nil {
				_ = unix.Close(fd)
			}
		}
	case family == unix.AF_UNIX, family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE:
		fd, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	default:
		err = unix.EPROTONOSUPPORT
	}
	if err != nil {
		return err
	}
	if g.value, err = g.listener.give(g.now.id, fd, anyNumber, kind); err != nil {
		_ = unix.Close(fd)
		return err
	}
	g.fresh.add(fd, g.caller().processID(), g.value)
	return nil
}

func (g *Guard) nameLine(kind int) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind&^socketTypeMask|unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pair[1])
	g.Hand(&link.Message{Kind: link.Accepted, Number: link.NamePort, Text: link.Datagrams}, pair[1])
	return pair[0], unix.SetsockoptInt(pair[0], unix.SOL_SOCKET, unix.SO_PRIORITY, namesMark)
}

func isNameLine(socket int) bool {
	return socketOption(socket, unix.SO_TYPE) == unix.SOCK_SEQPACKET && socketOption(socket, unix.SO_PRIORITY) == namesMark
}

// abstractPrefix stands in for a namespace of abstract sockets.
var abstractPrefix = sync.OnceValue(func() string { return "\x00" + rand.Text()[:12] + "/" })

func (a address) ownAbstract() address {
	name := string(a[2:])
	if len(name) == 0 || strings.HasPrefix(name, abstractPrefix()) {
		return a
	} else if len(a)+len(abstractPrefix()) > unix.SizeofSockaddrUnix {
		name = fmt.Sprintf("%x", sha256.Sum256(a))
	}
	return append(a[:2:2], abstractPrefix()+strings.TrimPrefix(name, "\x00")...)
}

func (g *Guard) bindOnHost(a *arguments) error {
	to, err := g.readAddress(a)
	if err != nil {
		return err
	}
	socket, err := g.freshSocket(a.fd(0), unix.EINVAL)
	switch {
	case err != nil:
		return err
	case isNameLine(socket) && to.internet().Port() == 0:
		return nil
	case isNameLine(socket):
		g.report(link.HostDatagrams, strconv.Itoa(int(to.internet().Port())), "")
		return unix.EACCES
	case to.family() == unix.AF_UNIX && to.path() != "":
		if err = g.bindPath(socket, to); errors.Is(err, errProceed) {
			return unix.EACCES
		}
		return err
	case to.family() == unix.AF_UNIX:
		to = to.ownAbstract()
	}
	if err = to.apply(unix.SYS_BIND, socket); errors.Is(err, unix.EADDRINUSE) {
		g.fresh.sweep() // one that the command has closed may have that address
		err = to.apply(unix.SYS_BIND, socket)
	}
	return err
}

func (g *Guard) listenOnHost(a *arguments) error {
	socket, err := g.freshSocket(a.fd(0), unix.EISCONN)
	if errors.Is(err, unix.EISCONN) {
		return nil // only its backlog would change
	} else if err != nil {
		return err
	}
	// With SO_REUSEPORT it would get some of the clients of a server of the host's.
	if port := portOf(socket); port != 0 && slices.ContainsFunc(listenersOn(port), func(inode uint64) bool { return !g.listening[inode] }) {
		return unix.EADDRINUSE
	} else if err := unix.Listen(socket, a.fd(1)); err != nil {
		return err
	}
	g.listening[g.fresh.drop(socket)] = true
	return nil
}

// portOf is 0 for a socket that has none.
func portOf(socket int) uint16 {
	name, _ := unix.Getsockname(socket)
	return addrPortOf(name).Port()
}

func addrPortOf(name unix.Sockaddr) (a netip.AddrPort) {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	return a
}

// listenersOn returns the inodes of the TCP sockets that listen on a port, and a 0 if that cannot be known.
func listenersOn(port uint16) (inodes []uint64) {
	const addressField, stateField, inodeField, listens = 1, 3, 9, "0A"
	for _, name := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		file, err := os.Open(name)
		if err != nil && (name == "/proc/net/tcp" || !os.IsNotExist(err)) {
			return []uint64{0}
		} else if err != nil {
			continue
		}
		lines := bufio.NewScanner(file)
		for lines.Scan(); lines.Scan(); {
			fields := strings.Fields(lines.Text())
			if len(fields) <= inodeField || fields[stateField] != listens {
				break // those come first
			} else if strings.HasSuffix(fields[addressField], fmt.Sprintf(":%04X", port)) {
				inode, _ := strconv.ParseUint(fields[inodeField], 10, 64)
				inodes = append(inodes, inode)
			}
		}
		_ = file.Close()
	}
	return inodes
}

func (g *Guard) connectOnHost(a *arguments) error {
	to, err := g.readAddress(a)
	if err != nil {
		return err
	}
	socket, err := g.freshSocket(a.fd(0), unix.EISCONN)
	if err != nil {
		return err
	}
	server := to.internet()
	switch family := socketOption(socket, unix.SO_DOMAIN); {
	case isNameLine(socket) && server.Port() == link.NamePort:
		return g.fresh.used(socket, nil)
	case isNameLine(socket):
		return unix.ENETUNREACH
	case family == unix.AF_NETLINK, to.family() == unix.AF_UNSPEC:
		return to.connect(socket)
	case family != int(to.family()):
		return unix.EAFNOSUPPORT
	case family == unix.AF_UNIX && to.path() == "":
		return g.connectUnix(socket, to.ownAbstract())
	case family == unix.AF_UNIX:
		return g.connectUnix(socket, to)
	case !server.IsValid():
		return unix.EINVAL
	case g.isRouted(server) || (!server.Addr().IsLoopback() && !server.Addr().IsUnspecified()):
		return g.route(socket, to)
	case server.Port() == link.GatewayPort || slices.Contains(g.CredentialPorts, server.Port()):
		gateway, err := g.joinGateway(socket, to.family(), server.Port())
		if err == nil {
			_ = unix.Connect(socket, gateway) // a socket that does not block counts as connected only after a second call
		}
		return g.fresh.used(socket, err)
	}
	if found := listenersOn(server.Port()); len(found) == 0 || slices.ContainsFunc(found, func(inode uint64) bool { return !g.listening[inode] }) {
		return unix.ECONNREFUSED
	}
	return g.connectTo(socket, -1, to.connect)
}

// joinGateway connects a socket to a port that is open for it alone, and hands the supervisor the other end.
// A port that stayed open would lend the run's hosts and credentials to any process of the host's.
func (g *Guard) joinGateway(socket int, family, port uint16) (gateway unix.Sockaddr, err error) {
	listener, err := g.keep(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	if err == nil {
		err = errors.Join(unix.Bind(listener, loopback(unix.AF_INET, 0)), unix.Listen(listener, unix.SOMAXCONN),
			unix.SetsockoptTimeval(listener, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 1}))
	}
	if err != nil {
		return nil, err
	}
	gateway = loopback(family, portOf(listener))
	if err := connectLoopback(socket, gateway); err != nil {
		return nil, err
	}
	own, _ := unix.Getsockname(socket)
	for {
		fd, peer, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return nil, unix.ECONNREFUSED
		}
		isOwn := addrPortOf(peer) == addrPortOf(own)
		if isOwn {
			g.Hand(&link.Message{Kind: link.Accepted, Number: int64(port)}, fd)
		}
		if _ = unix.Close(fd); isOwn {
			return gateway, nil
		}
	}
}
