package server

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/gateway/reserved"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// UnixPrefix marks an address as a socket's path.
const UnixPrefix = "unix:"

// Listen opens HOST:PORT on loopback, or unix:PATH.
func (s *Server) Listen(address string) (net.Listener, error) {
	if name, found := strings.CutPrefix(address, UnixPrefix); found && name != "" {
		name = s.options.Host.Abs(name)
		return s.listenUnix(path.Join(hostfs.Resolve(path.Dir(name)).Path, path.Base(name)))
	}
	at, err := loopbackAddress(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use; choose another with --listen", at)
	}
	if err != nil {
		return nil, err
	}
	claim, err := reserved.Claim(s.state, listener.Addr().(*net.TCPAddr).AddrPort().Port())
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot close the port to sandboxes: %w", err), listener.Close())
	}
	return claimed{listener, claim}, nil
}

func loopbackAddress(address string) (netip.AddrPort, error) {
	text := address
	if host, port, _ := net.SplitHostPort(address); port != "" && (host == "" || host == "localhost") {
		text = "127.0.0.1:" + port
	}
	at, err := netip.ParseAddrPort(text)
	if err != nil || !at.Addr().IsLoopback() {
		return at, fmt.Errorf("--listen: %q is not on loopback; "+
			"write 127.0.0.1:PORT or unix:PATH, and reach it from elsewhere by ssh -L", address)
	}
	return at, nil
}

// claimed is a listener whose port stays closed to all sandboxes until Close.
type claimed struct {
	net.Listener
	claim io.Closer
}

func (c claimed) Close() error { return errors.Join(c.Listener.Close(), c.claim.Close()) }

//nolint:forbidigo // it first refuses a path that a sandbox can write
func (s *Server) listenUnix(name string) (net.Listener, error) {
	const longest = 103
	covers := func(grant policy.Entry) bool { return grant.Path().Covers(name) }
	c, err := s.operator.load("")
	switch {
	case err != nil:
		return nil, err
	case len(name) > longest:
		return nil, fmt.Errorf("--listen: a socket's path may have %d bytes, and %s has more", longest, name)
	case c.IsWritable(name) || s.isInWorkspaces(name):
		return nil, fmt.Errorf("--listen: a command could replace %s with a socket of its own, "+
			"and be sent the tokens; put it outside the workspace", name)
	case slices.ContainsFunc(c.Policy.Entries(policy.Sockets), covers):
		return nil, fmt.Errorf("--listen: %s opens %s to the sandboxes; put it elsewhere", policy.Sockets, name)
	}
	if info, err := os.Lstat(name); err == nil && info.Mode()&fs.ModeSocket != 0 {
		// A server that was killed leaves its socket.
		if conn, err := net.Dial("unix", name); errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(name)
		} else if err == nil {
			_ = conn.Close()
		}
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name, Net: "unix"})
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use; choose another with --listen", name)
	}
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(name, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return hostOnlyListener{listener, &s.metrics}, nil
}

// hostOnlyListener hangs up on any client in a sandbox, even if that sandbox's policy names the socket.
type hostOnlyListener struct {
	*net.UnixListener
	metrics *metrics
}

func (o hostOnlyListener) Accept() (net.Conn, error) {
	for {
		conn, err := o.AcceptUnix()
		if err != nil {
			return nil, err
		}
		isInside := true
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { isInside = isSandboxed(int(fd)) })
		}
		if !isInside {
			return conn, nil
		}
		o.metrics.refused.Add(1)
		_ = conn.Close()
	}
}
