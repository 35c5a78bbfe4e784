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

// tune may fail: a container may keep these files read-only.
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
	return os.NewSyscallError("raising the loopback", configure(unix.AF_INET, unix.SIOCSIFFLAGS, unsafe.Pointer(request)))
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

func localhost(port int) []unix.Sockaddr {
	return []unix.Sockaddr{&unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}, &unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}}
}

// openNetwork hands the supervisor the sockets that it is to serve.
func (w *walls) openNetwork(g *guest, plan link.Walls) error {
	offer := func(kind int, address unix.Sockaddr, port int, text string) error {
		fd, err := listen(kind, address)
		if err != nil {
			return fmt.Errorf("cannot open the sandbox's port %d: %w", port, err)
		}
		g.send(&link.Message{Kind: link.Listening, Number: int64(port), Text: text}, fd)
		return unix.Close(fd)
	}
	var err error
	for _, w.namePort = range []uint16{link.NamePort, link.SpareNamePort} {
		err = offer(unix.SOCK_DGRAM, &unix.SockaddrInet4{Port: int(w.namePort), Addr: [4]byte{127, 0, 0, plan.NameServer}}, link.NamePort, link.Datagrams)
		if !errors.Is(err, unix.EACCES) {
			break
		}
	}
	err = errors.Join(err, offer(unix.SOCK_STREAM, localhost(link.GatewayPort)[0], link.GatewayPort, ""))
	for _, port := range plan.HostPorts {
		addresses := localhost(int(port))
		// The guard routes a port that init may not bind.
		if refused := offer(unix.SOCK_STREAM, addresses[0], int(port), ""); !errors.Is(refused, unix.EACCES) {
			err = errors.Join(err, refused)
		}
		_ = offer(unix.SOCK_STREAM, addresses[1], int(port), "") // the kernel may have no IPv6
	}
	for _, port := range plan.CredentialPorts {
		err = errors.Join(err, offer(unix.SOCK_STREAM, localhost(int(port))[0], int(port), ""))
	}
	if plan.Routes && !w.isAdopted() {
		err = errors.Join(err, addOwnAddresses())
	}
	return err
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
	if err = unix.Bind(fd, address); err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	} else if err == nil {
		// The command's own name server may then bind the wildcard address.
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

// dialOwn returns a connection to one of the command's servers, or nothing. It
// does not wait: on loopback, a refusal is there by the second call.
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
