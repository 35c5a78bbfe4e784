package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"time"
)

// StartTLS makes a TLS client of conn, which verifies the server's name. It closes conn if the handshake fails.
func (g *Gateway) StartTLS(ctx context.Context, conn net.Conn, name string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, DialTimeout)
	defer cancel()
	secured := tls.Client(conn, &tls.Config{ServerName: name, RootCAs: g.Roots})
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

func dialOne(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	var dialer net.Dialer
	if address.Addr().IsLoopback() {
		dialer.KeepAlive = -1
		dialer.Control = skipPacing
	}
	return dialer.DialContext(ctx, "tcp", address.String())
}

// dialFirst returns the first connection that succeeds. It tries the addresses in turn, and also starts on the next
// when one is slow, so that broken IPv6 on the host does not hold up every connection.
func dialFirst(ctx context.Context, addresses []netip.AddrPort) (net.Conn, error) {
	if len(addresses) == 1 {
		return dialOne(ctx, addresses[0])
	}
	const headStart = 300 * time.Millisecond
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts, decided := make(chan attempt), make(chan struct{})
	defer close(decided)
	var firstFailure error
	for pending := 0; len(addresses) > 0 || pending > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(address netip.AddrPort) {
				conn, err := dialOne(ctx, address)
				select {
				case attempts <- attempt{conn, err}:
				case <-decided:
					if err == nil {
						_ = conn.Close()
					}
				}
			}(addresses[0])
			addresses = addresses[1:]
			pending++
			next = time.After(headStart)
		}
		select {
		case done := <-attempts:
			if done.err == nil {
				return done.conn, nil
			}
			pending--
			firstFailure = cmp.Or(firstFailure, done.err)
		case <-next:
		}
	}
	return nil, cmp.Or(firstFailure, errors.New("the name has no address"))
}
