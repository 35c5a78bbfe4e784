package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Handler serves one client. It returns the reason why nothing more will come from the client.
type Handler func(*Session) error

// clientConn is a client's TCP connection or, where the sandbox is behind a bridge, a Unix socket that carries one.
type clientConn interface {
	net.Conn
	CloseWrite() error
}

// acceptRetryDelay is the pause after accept has run out of descriptors, so that some can close.
const acceptRetryDelay = 50 * time.Millisecond

var errNoClient = errors.New("no client is waiting")

// Serve takes over a socket that listens inside: on the gateway's port, a credential's port, or a host port.
func (g *Gateway) Serve(fd int, port uint16) {
	handler := g.handlerFor(port)
	g.watch(fd, func(listener int) bool {
		conn, err := acceptNow(listener)
		if errors.Is(err, errNoClient) {
			return false
		}
		if err != nil {
			g.reportLimit("a connection, as Cordon itself has too many open files", "raise its limit with ulimit -Hn")
			time.Sleep(acceptRetryDelay)
			return g.running.Err() == nil
		}
		g.startSession(conn, handler)
		return true
	})
}

// ServeClient takes over one client that was accepted inside, on a port like those of Serve.
func (g *Gateway) ServeClient(fd int, port uint16) {
	if conn, err := connFromFD(fd); err == nil {
		g.startSession(conn, g.handlerFor(port))
	}
}

func (g *Gateway) handlerFor(port uint16) Handler {
	if port == link.GatewayPort {
		return (*Session).serveProxy
	}
	if g.interceptor != nil {
		if handler := g.interceptor.Handler(port); handler != nil {
			return handler
		}
	}
	return func(s *Session) error { return s.serveHostPort(port) }
}

// serveProxy tells the protocols of the gateway's port apart by their first byte.
func (s *Session) serveProxy() error {
	s.StartTimer()
	first, err := s.reader.Peek(1)
	switch {
	case err != nil:
		return io.EOF // clients open spare connections that they never use
	case first[0] == link.RouteMark:
		return s.serveRoute()
	case first[0] == link.SignMark && s.gateway.Sign != nil:
		s.gateway.Sign(s.gateway.running, s.reader, s.client)
		return io.EOF
	case first[0] == link.HookMark && s.gateway.Hook != nil:
		s.gateway.Hook(s.gateway.running, s.reader, s.client)
		return io.EOF
	case first[0] == socksVersion:
		return s.serveSOCKS()
	}
	s.isHTTPProxy = true
	s.errorReply = HTTPErrorReply
	return s.forward()
}

func (s *Session) serveHostPort(port uint16) error {
	target, err := s.gateway.admitHost("localhost", port)
	if err != nil {
		return err
	}
	if err := s.connect(s.gateway.serving, target, wire.Plain); err != nil {
		return err
	}
	s.StartDownstream()
	return s.forward()
}

// startSession serves a connection in the background. It reports false if there are too many already.
func (g *Gateway) startSession(conn clientConn, handler Handler) bool {
	if g.open.Add(1) > maxConnections {
		g.open.Add(-1)
		g.log.add(Connection{Host: otherHosts, Verdict: Blocked})
		g.reportLimit("more than "+strconv.Itoa(maxConnections)+" connections at once", "close some")
		reset(conn)
		return false
	}
	g.sending.Add(1)
	g.connected.Go(func() {
		s := newSession(g, conn)
		stop := context.AfterFunc(g.serving, func() { _ = conn.Close() })
		s.finish(handler(s))
		stop()
		if g.open.Add(-1) == 0 {
			g.pipes.closeIdle()
		}
	})
	return true
}

// watch takes over a socket. Whenever it is readable, watch calls take until that returns false. It does so once more
// as the gateway closes, for what the command sent just before it ended; a net.Listener could not be drained that way.
func (g *Gateway) watch(fd int, take func(fd int) (more bool)) {
	file := os.NewFile(uintptr(fd), "gateway")
	raw, _ := file.SyscallConn() // fails only for a nil file
	g.stopWatching = append(g.stopWatching, func() { _ = file.SetDeadline(time.Unix(1, 0)) })
	drain := func(fd uintptr) {
		deadline := time.Now().Add(Linger)
		for take(int(fd)) {
			if g.running.Err() != nil && !time.Now().Before(deadline) {
				return
			}
		}
	}
	g.accepting.Go(func() {
		defer file.Close()
		_ = raw.Read(func(fd uintptr) bool {
			drain(fd)
			return false
		})
		_ = raw.Control(drain)
	})
}

// acceptNow returns errNoClient instead of waiting for a client.
func acceptNow(listener int) (clientConn, error) {
	for {
		fd, err := acceptFD(listener)
		switch {
		case err == nil:
			return connFromFD(fd)
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE),
			errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.ENOBUFS):
			return nil, err
		case !errors.Is(err, syscall.ECONNABORTED) && !errors.Is(err, syscall.EINTR):
			return nil, errNoClient
		}
	}
}

// connFromFD takes over a descriptor.
func connFromFD(fd int) (clientConn, error) {
	file := os.NewFile(uintptr(fd), "connection")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	if stream, ok := conn.(clientConn); ok {
		return stream, nil
	}
	_ = conn.Close()
	return nil, errNoClient
}
