package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// dial connects to a target that was admitted.
func (g *Gateway) dial(ctx context.Context, target policy.Target) (net.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := g.dialNow(limited, target)
	if err != nil && ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s gave no answer in %v", target, dialTimeout)
	}
	return conn, err
}

func (g *Gateway) dialNow(ctx context.Context, target policy.Target) (net.Conn, error) {
	if _, isRedirected := g.Policy.Redirect(target); !isRedirected && !g.isHostPort(target) {
		if via := g.chain().proxyFor(target); via != nil {
			return g.dialThrough(ctx, via, target)
		}
	}
	addresses, err := g.addresses(ctx, target)
	if err != nil {
		return nil, err
	}
	return dialFirst(ctx, addresses)
}

func (g *Gateway) secure(ctx context.Context, conn net.Conn, name string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	secured := tls.Client(conn, &tls.Config{ServerName: name, RootCAs: g.Roots})
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

func onPort(port uint16, addrs []netip.Addr) (addresses []netip.AddrPort) {
	for _, addr := range addrs {
		addresses = append(addresses, netip.AddrPortFrom(addr, port))
	}
	return addresses
}

// addresses returns where a target may be dialled.
func (g *Gateway) addresses(ctx context.Context, target policy.Target) ([]netip.AddrPort, error) {
	if g.isHostPort(target) {
		addresses := onPort(target.Port, policy.Loopback())
		return addresses, g.checkReserved(target, addresses[0])
	} else if chosen, ok := g.Policy.Redirect(target); ok {
		return []netip.AddrPort{chosen}, g.checkDenied(target, chosen)
	}
	found, err := g.resolve(ctx, target)
	if err != nil {
		return nil, err
	}
	usable, others, err := g.sort(ctx, target, found)
	if err == nil && len(usable) == 0 && len(others) > 0 {
		err = g.refusePrivate(target, others[0])
	}
	return usable, err
}

func (g *Gateway) resolve(ctx context.Context, target policy.Target) ([]netip.Addr, error) {
	if target.Addr.IsValid() {
		return []netip.Addr{target.Addr}, nil
	}
	found, err := g.lookup(ctx, "ip", target.Name)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		// The client is not told which servers the host asks.
		return nil, &net.DNSError{Err: "no such host", Name: target.Name, IsTimeout: failure.IsTimeout}
	}
	return found, err
}

// sort parts the addresses that a target may lead to from the others.
func (g *Gateway) sort(ctx context.Context, target policy.Target, found []netip.Addr) (usable []netip.AddrPort, others []netip.Addr, err error) {
	own := sync.OnceValues(g.own)
	for _, addr := range found {
		addr = addr.Unmap().WithZone("")
		isOpen := g.Policy.OpensPrivate(addr) || (ctx.Value(databaseKey{}) != nil && (addr.IsLoopback() || isInner(addr) || isPublic(addr)))
		if !isOpen && (isPublic(addr) || (g.Policy.IsMirror(target) && isInner(addr))) {
			assigned, err := own()
			if err != nil {
				return nil, nil, err
			}
			isOpen = !slices.Contains(assigned, embeddedIPv4(addr))
		}
		if !isOpen {
			others = append(others, addr)
		} else if usable = append(usable, netip.AddrPortFrom(addr, target.Port)); err == nil {
			err = g.checkDenied(target, usable[len(usable)-1])
		}
	}
	return usable, others, err
}

// checkDenied keeps an allowed name from leading to an address in network.deny, or to Cordon's own API.
func (g *Gateway) checkDenied(target policy.Target, address netip.AddrPort) error {
	for _, addr := range []netip.Addr{address.Addr(), embeddedIPv4(address.Addr())} {
		if denial, denied := g.Policy.Denies(policy.Target{Addr: addr, Port: address.Port()}); denied {
			return g.refuse(target.String(), printable.Denial(denial.Text, denial.Origin), policy.Grant{})
		}
	}
	return g.checkReserved(target, address)
}

func (g *Gateway) checkReserved(target policy.Target, address netip.AddrPort) error {
	if addr := address.Addr().Unmap().WithZone(""); g.IsReserved != nil && (addr.IsLoopback() || addr.IsUnspecified()) && g.IsReserved(address.Port()) {
		return g.refuse(target.String(), "`cordon serve` listens there, and no flag allows that", policy.Grant{})
	}
	return nil
}

func dialOne(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	var dialer net.Dialer
	if address.Addr().IsLoopback() {
		dialer.KeepAlive, dialer.Control = -1, skipPacing
	}
	return dialer.DialContext(ctx, "tcp", address.String())
}

// dialFirst tries the addresses in turn, and starts on the next if one is
// slow: a host with broken IPv6 must not hold up every connection.
func dialFirst(ctx context.Context, addresses []netip.AddrPort) (net.Conn, error) {
	if len(addresses) == 1 {
		return dialOne(ctx, addresses[0])
	}
	const headStart = 300 * time.Millisecond
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts, settled := make(chan attempt), make(chan struct{})
	defer close(settled)
	var failures []error
	for pending := 0; len(addresses) > 0 || pending > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(address netip.AddrPort) {
				conn, err := dialOne(ctx, address)
				select {
				case attempts <- attempt{conn, err}:
				case <-settled:
					if err == nil {
						_ = conn.Close()
					}
				}
			}(addresses[0])
			addresses, pending, next = addresses[1:], pending+1, time.After(headStart)
		}
		select {
		case done := <-attempts:
			if done.err == nil {
				return done.conn, nil
			}
			pending, failures = pending-1, append(failures, done.err)
		case <-next:
		}
	}
	return nil, append(failures, errors.New("the name has no address"))[0]
}
