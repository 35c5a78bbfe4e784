package sandboxinit

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

const loopbackIndex = 1

// tune sets a sysctl, and ignores a failure, as a container may keep these files read-only.
func tune(name, value string) {
	if fd, err := unix.Open("/proc/sys/net/ipv4/"+name, unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, []byte(value))
		_ = unix.Close(fd)
	}
}

func raiseLoopback() error {
	tune("ip_unprivileged_port_start", "0")
	// A host's BBR would pace the loopback, which costs the gateway a fifth of its throughput.
	tune("tcp_congestion_control", "reno")
	request, _ := unix.NewIfreq("lo")
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	err := configure(unix.AF_INET, unix.SIOCSIFFLAGS, unsafe.Pointer(request))
	return os.NewSyscallError("raising the loopback", err)
}

func configure(family int, request uintptr, argument unsafe.Pointer) error {
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

// addOwnAddresses gives the loopback link.OwnIPv4 and link.OwnIPv6.
func addOwnAddresses() error {
	// The kernel may have no IPv6.
	_ = configure(unix.AF_INET6, unix.SIOCSIFADDR, unsafe.Pointer(&struct {
		addr          [16]byte
		bits, ifindex uint32
	}{link.OwnIPv6, 128, loopbackIndex}))
	request, _ := unix.NewIfreq("lo:1")
	_ = request.SetInet4Addr(link.OwnIPv4[:])
	return os.NewSyscallError("adding an address", configure(unix.AF_INET, unix.SIOCSIFADDR, unsafe.Pointer(request)))
}

// localhost returns a port's IPv4 address, and then its IPv6 address.
func localhost(port int) []unix.Sockaddr {
	return []unix.Sockaddr{
		&unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}},
		&unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}},
	}
}

// OpenPorts binds the sockets that the supervisor is to serve, and hands them over.
func (s *Sandbox) OpenPorts() error {
	var err error
	for _, s.namePort = range []uint16{link.NamePort, link.SpareNamePort} {
		address := &unix.SockaddrInet4{Port: int(s.namePort), Addr: [4]byte{127, 0, 0, s.Plan.NameServer}}
		err = s.offer(unix.SOCK_DGRAM, address, link.NamePort)
		if !errors.Is(err, unix.EACCES) {
			break
		}
	}
	err = errors.Join(err, s.offer(unix.SOCK_STREAM, localhost(link.GatewayPort)[0], link.GatewayPort))
	for _, port := range s.Plan.HostPorts {
		addresses := localhost(int(port))
		// If init may not bind the port, the guard routes its clients.
		if refused := s.offer(unix.SOCK_STREAM, addresses[0], port); !errors.Is(refused, unix.EACCES) {
			err = errors.Join(err, refused)
		}
		_ = s.offer(unix.SOCK_STREAM, addresses[1], port) // the kernel may have no IPv6
	}
	for _, port := range s.Plan.CredentialPorts {
		err = errors.Join(err, s.offer(unix.SOCK_STREAM, localhost(int(port))[0], port))
	}
	return err
}

// offer binds a socket, and sends it to the supervisor as the one that serves port.
func (s *Sandbox) offer(kind int, address unix.Sockaddr, port uint16) error {
	fd, err := listen(kind, address)
	if err != nil {
		return fmt.Errorf("cannot open the sandbox's port %d: %w", port, err)
	}
	message := &link.Message{Kind: link.Listening, Number: int64(port)}
	if kind == unix.SOCK_DGRAM {
		message.Text = link.Datagrams
	}
	s.Supervisor.Tell(message, fd)
	return unix.Close(fd)
}

func newSocket(kind int, address unix.Sockaddr) (int, error) {
	family := unix.AF_INET
	if _, isIPv6 := address.(*unix.SockaddrInet6); isIPv6 {
		family = unix.AF_INET6
	}
	return unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

func listen(kind int, address unix.Sockaddr) (int, error) {
	fd, err := newSocket(kind, address)
	if err != nil {
		return -1, err
	}
	err = unix.Bind(fd, address)
	switch {
	case err != nil:
	case kind == unix.SOCK_STREAM:
		err = unix.Listen(fd, unix.SOMAXCONN)
	default:
		// The command's own name server may then bind the wildcard address.
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

// AnswerDial sends the supervisor a connection to a port in the sandbox, or says that nothing listens there.
func (s *Sandbox) AnswerDial(port int) {
	fds := dialOwn(port)
	s.Supervisor.Tell(&link.Message{Kind: link.Dialled}, fds...)
	link.CloseAll(fds)
}

// dialOwn returns one connection, or none. It does not wait: on loopback, a refusal has arrived by the second connect.
func dialOwn(port int) []int {
	for _, address := range localhost(port) {
		fd, err := newSocket(unix.SOCK_STREAM, address)
		if err != nil {
			continue
		}
		if err = unix.Connect(fd, address); errors.Is(err, unix.EINPROGRESS) {
			err = unix.Connect(fd, address)
		}
		if err == nil || errors.Is(err, unix.EALREADY) {
			return []int{fd}
		}
		_ = unix.Close(fd)
	}
	return nil
}
