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

// Publish opens a port on the host's loopback. dialInside returns a descriptor
// that is connected to the sandbox's port of that number.
func (g *Gateway) Publish(port uint16, dialInside func(port uint16) (fd int, ok bool)) error {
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
		g.accepting.Go(func() {
			for g.running.Err() == nil {
				if visitor, err := listener.AcceptTCP(); err == nil {
					g.admitVisitor(visitor, port, dialInside)
				} else if errors.Is(err, net.ErrClosed) {
					return
				} else {
					time.Sleep(50 * time.Millisecond) // out of descriptors; some will close
				}
			}
		})
	}
	return nil
}

// Unpublish frees the host's ports. Connections that have been made go on.
func (g *Gateway) Unpublish() {
	for _, listener := range g.published {
		_ = listener.Close()
	}
}

// admitVisitor serves a visitor as the far end of a connection from inside.
func (g *Gateway) admitVisitor(visitor *net.TCPConn, port uint16, dialInside func(uint16) (int, bool)) {
	entry := Connection{Host: "localhost", Port: port, Verdict: Allowed, Inbound: true, Started: time.Now()}
	if fd, ok := dialInside(port); ok {
		inside, err := connOf(fd)
		if err == nil && g.start(inside, func(s *session) error {
			s.attach(visitor, entry)
			s.startReturn()
			return s.pass(unlimited)
		}) {
			return
		}
	}
	entry.Verdict = Failed
	g.ledger.add(entry)
	reset(visitor)
}
