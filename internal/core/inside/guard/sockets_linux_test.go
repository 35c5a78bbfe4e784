package guard_test

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"os"
	"path"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/landlock/emulate"
	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/guard/rawsocket"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

// onAddress has the child make a stream socket, and bind or connect it.
func (s *sandbox) onAddress(want unix.Errno, number uintptr, to rawsocket.Address) int {
	s.t.Helper()
	socket := s.call(ok, unix.SYS_SOCKET, int(to.Family()), unix.SOCK_STREAM, 0)
	s.call(want, number, socket, []byte(to), len(to))
	return socket
}

// listenOnHost starts a server of the test's own, outside the sandbox.
func (s *sandbox) listenOnHost(network, address string) net.Listener {
	listener, err := net.Listen(network, address)
	s.must(err)
	s.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// wantClient checks whether a connection is waiting at a server.
func (s *sandbox) wantClient(server net.Listener, want bool) {
	s.t.Helper()
	file, err := server.(interface{ File() (*os.File, error) }).File()
	s.must(err)
	defer file.Close()
	wait := 0
	if want {
		wait = 10_000
	}
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}, wait)
	if (ready == 1) != want {
		s.t.Errorf("%s has %d clients", server.Addr(), ready)
	}
}

func TestOnlyOwnAndAllowedUnixSocketsConnect(t *testing.T) {
	s := newSandbox(t, map[string]string{"link": "->foreign"})
	foreign, allowed := s.listenOnHost("unix", "foreign"), s.listenOnHost("unix", "allowed")
	s.options.Sockets = []string{s.dir + "/allowed"}

	s.onAddress(ok, unix.SYS_CONNECT, rawsocket.UnixAddress("allowed"))
	s.wantClient(allowed, true)

	s.onAddress(unix.EACCES, unix.SYS_CONNECT, rawsocket.UnixAddress("foreign"))
	s.onAddress(unix.EACCES, unix.SYS_CONNECT, rawsocket.UnixAddress("link"))
	s.wantReported(link.ForeignSocket, "foreign")

	server := s.onAddress(ok, unix.SYS_BIND, rawsocket.UnixAddress("own"))
	s.call(ok, unix.SYS_LISTEN, server, 1)
	s.onAddress(ok, unix.SYS_CONNECT, rawsocket.UnixAddress("own"))
	s.call(ok, unix.SYS_ACCEPT4, server, 0, 0, 0)

	// A socket is known by its inode, and not by its name.
	s.rename(ok, "foreign", "own", 0)
	s.onAddress(unix.EACCES, unix.SYS_CONNECT, rawsocket.UnixAddress("own"))
	s.wantClient(foreign, false)
}

func TestBindIsJudgedAsAWrite(t *testing.T) {
	s := newSandbox(t, map[string]string{"taken": ""})
	s.onAddress(unix.EACCES, unix.SYS_BIND, rawsocket.UnixAddress(".envrc"))
	s.onAddress(unix.EADDRINUSE, unix.SYS_BIND, rawsocket.UnixAddress("taken"))
	s.wantFiles(".envrc", absent)
}

func TestUnixDatagramSocketTakesNoPath(t *testing.T) {
	s := newSandbox(t, nil)
	socket := s.call(ok, unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	to := rawsocket.UnixAddress("log")
	s.call(unix.EPROTONOSUPPORT, unix.SYS_CONNECT, socket, []byte(to), len(to))
	s.wantReported(link.DatagramSocket, "log")
}

// withoutNamespaces connects the emulator. The sandbox then shows the workspace and the system's programs. It returns
// the connections that the guard hands to the gateway.
func (s *sandbox) withoutNamespaces(more ...link.Mount) <-chan *os.File {
	own := testenv.Tree(s.t, map[string]string{path.Base(link.EmptyFolder) + "/": ""})
	bind := func(name string, flags link.Flags) link.Mount {
		return link.Mount{Op: link.Bind, Path: name, Source: name, Flags: flags}
	}
	mounts := []link.Mount{
		bind(own, 0), bind("/usr", 0), bind("/bin", 0), bind("/lib", 0), bind("/lib64", 0), bind("/etc", 0),
		bind(os.DevNull, link.Device|link.IsFile), bind(s.dir, link.Writable), {Op: link.Proc, Path: "/proc"},
	}
	handed := make(chan *os.File, 1)
	hand := func(_ *link.Message, fds ...int) {
		fd, _ := unix.Dup(fds[0])
		handed <- os.NewFile(uintptr(fd), "client")
	}
	s.options.NoNamespaces = &guard.NoNamespaces{Mounts: append(mounts, more...), Hand: hand}
	s.options.Features.Emulator = emulate.New
	return handed
}

func addressOf(server net.Listener) (netip.AddrPort, rawsocket.Address) {
	to := server.Addr().(*net.TCPAddr).AddrPort()
	raw := make(rawsocket.Address, unix.SizeofSockaddrInet4)
	binary.NativeEndian.PutUint16(raw, unix.AF_INET)
	raw.SetPort(to.Port())
	copy(raw[4:], to.Addr().Unmap().AsSlice())
	return netip.AddrPortFrom(to.Addr().Unmap(), to.Port()), raw
}

func TestConnectReturnsTheGatewaysVerdict(t *testing.T) {
	s := newSandbox(t, nil)
	handed := s.withoutNamespaces()
	server := s.listenOnHost("tcp4", "127.0.0.1:0")
	to, raw := addressOf(server)
	s.options.HostPorts = []uint16{to.Port()}
	for outcome, want := range map[link.Outcome]unix.Errno{
		link.Connected: ok, link.Blocked: unix.EACCES, link.Rejected: unix.ECONNREFUSED,
		link.Unreachable: unix.EHOSTUNREACH,
	} {
		asked := make(chan netip.AddrPort, 1)
		go func() {
			client := <-handed
			defer client.Close()
			var route [link.RouteSize]byte
			_, _ = io.ReadFull(client, route[:])
			_, _ = client.Write([]byte{byte(outcome)})
			asked <- link.Destination(route)
		}()
		s.onAddress(want, unix.SYS_CONNECT, raw)
		if got := <-asked; got != to {
			t.Errorf("the gateway was asked for %s, want %s", got, to)
		}
	}
	s.wantClient(server, false)
}

func TestEmulatedNetworkHasOnlyOwnServers(t *testing.T) {
	s := newSandbox(t, nil)
	s.withoutNamespaces()
	server := s.listenOnHost("tcp4", "127.0.0.1:0")
	_, raw := addressOf(server)
	s.onAddress(unix.ECONNREFUSED, unix.SYS_CONNECT, raw)
	s.wantClient(server, false)

	// The same name is free inside, and leads to the sandbox's own server.
	name := "\x00" + s.dir
	abstract := s.listenOnHost("unix", name)
	own := s.onAddress(ok, unix.SYS_BIND, rawsocket.UnixAddress(name))
	s.call(ok, unix.SYS_LISTEN, own, 1)
	s.onAddress(ok, unix.SYS_CONNECT, rawsocket.UnixAddress(name))
	s.wantClient(abstract, false)
}

func TestEmulatedMounts(t *testing.T) {
	host := testenv.Tree(t, map[string]string{"private": "private", "mask": "mask", "shown/file": "shown"})
	s := newSandbox(t, map[string]string{"secret": "secret", "host": "->" + host})
	s.withoutNamespaces(
		link.Mount{Op: link.Bind, Path: host + "/shown", Source: host + "/shown"},
		link.Mount{Op: link.Bind, Path: s.dir + "/secret", Source: host + "/mask", Flags: link.IsFile},
		link.Mount{Op: link.Bind, Path: host + "/virtual", Source: host + "/mask", Flags: link.IsFile})
	s.sh("test -f " + host + "/virtual; cat secret host/shown/file host/virtual > copy")
	s.open(unix.EACCES, "host/private", unix.O_RDONLY)
	s.open(unix.EACCES, "host/shown/file", unix.O_WRONLY|unix.O_TRUNC)
	s.call(unix.EROFS, unix.SYS_FCHMODAT, cwd, "host/shown/file", 0o600)
	s.wantFiles("copy", "maskshownmask", "host/shown/file", "shown")
	s.wantMode("host/shown/file", 0o755)
}

func TestEmulatedProcessesAndIPC(t *testing.T) {
	s := newSandbox(t, nil)
	s.withoutNamespaces()
	s.startChild()
	s.call(ok, unix.SYS_KILL, s.pid, 0)
	s.call(unix.ESRCH, unix.SYS_KILL, os.Getpid(), 0)

	hosts, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o600)
	s.must(err)
	defer func() { _, _ = unix.SysvShmCtl(hosts, unix.IPC_RMID, nil) }()
	s.call(unix.EINVAL, unix.SYS_SHMAT, hosts, 0, 0)
	own := s.call(ok, unix.SYS_SHMGET, 1234, 4096, unix.IPC_CREAT|0o600)
	if again := s.call(ok, unix.SYS_SHMGET, 1234, 4096, 0); again != own {
		t.Errorf("one key led to %d and to %d", own, again)
	}
	s.call(ok, unix.SYS_SHMAT, own, 0, 0)
	s.finish()
	if _, err := unix.SysvShmCtl(own, unix.IPC_STAT, new(unix.SysvShmDesc)); err == nil {
		t.Error("the shared memory has outlived the sandbox")
	}
}
