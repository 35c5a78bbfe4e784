package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// DialInside returns a descriptor that is connected to a port inside the sandbox.
type DialInside func(port uint16) (fd int, ok bool)

// Publish listens on a port of the host's loopback, and relays its connections to the same port inside.
func (g *Gateway) Publish(port uint16, dialInside DialInside) error {
	for _, addr := range policy.Loopback() {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
		switch {
		case errors.Is(err, syscall.EADDRINUSE):
			return fmt.Errorf("port %d is in use on the host; stop what holds it, or serve on another", port)
		case errors.Is(err, syscall.EACCES):
			return fmt.Errorf("only root may open port %d on the host; serve on one above 1023", port)
		case err != nil && addr.Is4():
			return err
		case err != nil:
			continue // the host has no IPv6
		}
		g.published = append(g.published, listener)
		g.accepting.Go(func() { g.acceptInbound(listener, port, dialInside) })
	}
	return nil
}

// Unpublish frees the host's ports. Connections that have been made go on.
func (g *Gateway) Unpublish() {
	for _, listener := range g.published {
		_ = listener.Close()
	}
}

func (g *Gateway) acceptInbound(listener *net.TCPListener, port uint16, dialInside DialInside) {
	for g.running.Err() == nil {
		inbound, err := listener.AcceptTCP()
		switch {
		case err == nil:
			g.serveInbound(inbound, port, dialInside)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptRetryDelay)
		}
	}
}

// serveInbound relays a connection from the host. The sandbox's end takes the client's place in the session, so that
// Sent and Received are as the sandbox sees them.
func (g *Gateway) serveInbound(inbound *net.TCPConn, port uint16, dialInside DialInside) {
	entry := Connection{Host: "localhost", Port: port, Verdict: Allowed, Inbound: true, Started: time.Now()}
	relay := func(s *Session) error {
		s.attach(inbound, entry)
		s.StartDownstream()
		return s.Relay()
	}
	if fd, ok := dialInside(port); ok {
		inside, err := connFromFD(fd)
		if err == nil && g.startSession(inside, relay) {
			return
		}
	}
	entry.Verdict = Failed
	g.log.add(entry)
	reset(inbound)
}
