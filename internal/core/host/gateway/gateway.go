// Package gateway is the sandbox's only way out. It serves, from the host, a
// name server and one port for HTTP, SOCKS5 and the connections that init routes there.
//
// Every client takes the same steps: admit normalises and matches the name, and
// dial resolves it once, checks the addresses, and connects to those.
package gateway

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/cooldown"
	"github.com/cordon/cordon/internal/feature/secret"
)

const (
	maxConnections = 4096
	maxHandshake   = 64 << 10
	dialTimeout    = 30 * time.Second
	// linger is how long what a command sent has to leave, once the command has ended.
	linger = 2 * time.Second
)

// Options are what a gateway is made from.
type Options struct {
	Policy *policy.Policy
	// Getenv gives the host's variables, which may name a company's proxy.
	Getenv func(name string) (string, bool)
	// Roots verify the gateway's own TLS connections. Nil is the system's.
	Roots *x509.CertPool
	// Authority may be nil if the policy has no rules and no cooldown, and there is no credential with hosts.
	Authority   *Authority
	Credentials []Credential
	// Cooldown may be nil.
	Cooldown *cooldown.Guard
	// Blocked is called before a client is refused.
	Blocked func(*Refusal)
	Warn    func(string)
	// IsReserved, if it is set, knows the ports of loopback that Cordon's own API is on.
	IsReserved func(port uint16) bool
	// Noted, if it is set, is called as each connection ends.
	Noted func(Connection)
}

// Gateway serves one sandbox.
type Gateway struct {
	Options
	lookup           func(ctx context.Context, network, name string) ([]netip.Addr, error)
	own              func() ([]netip.Addr, error)
	handshakeTimeout time.Duration
	hostPorts        []uint16
	chain            func() *chain
	upstream         func() *http.Transport
	reflected        func() *secret.Replacer
	names            standIns
	ledger           ledger
	pipes            pipes
	answering        targetSet // those that a routed client need not wait for
	patience         patience
	open, askers     atomic.Int32

	// The command is alive until the first ends, and connections are until the second does.
	running, serving context.Context
	stop, hangUp     context.CancelFunc
	// Each connection is in both groups. It leaves sending when nothing more can come from inside.
	accepting, sending, connected sync.WaitGroup
	closers                       []func()
	published                     []net.Listener
}

// New returns a gateway that has nothing to serve yet.
func New(options Options) *Gateway {
	g := &Gateway{Options: options, lookup: net.DefaultResolver.LookupNetIP, own: ownAddresses, handshakeTimeout: 10 * time.Second}
	g.hostPorts, g.ledger.noted = g.Policy.Ports(policy.HostPorts), g.Noted
	g.chain = sync.OnceValue(func() *chain { return newChain(g.Getenv) })
	g.upstream, g.reflected = sync.OnceValue(g.newUpstream), sync.OnceValue(g.newReflected)
	g.serving, g.hangUp = context.WithCancel(context.Background())
	g.running, g.stop = context.WithCancel(g.serving)
	return g
}

// Serve takes over a listening socket inside: the gateway's, a credential's, or one that stands for a port of the host's.
func (g *Gateway) Serve(fd int, port uint16) { g.accept(fd, g.serverOf(port)) }

// ServeClient takes over one client of such a port.
func (g *Gateway) ServeClient(fd int, port uint16) {
	if conn, err := connOf(fd); err == nil {
		g.start(conn, g.serverOf(port))
	}
}

func (g *Gateway) serverOf(port uint16) func(*session) error {
	if port == link.GatewayPort {
		return (*session).serve
	} else if i := slices.IndexFunc(g.Credentials, func(c Credential) bool { return c.Port == port }); i >= 0 {
		return func(s *session) error { return s.serveCredential(&g.Credentials[i]) }
	}
	return func(s *session) error {
		target, err := g.admit("localhost", port)
		if err == nil {
			err = s.connect(g.serving, target, false)
		}
		if err != nil {
			return err
		}
		s.startReturn()
		return s.forward()
	}
}

// Close returns when every connection has ended. The command must have.
func (g *Gateway) Close() []Connection {
	g.stop()
	g.Unpublish()
	for _, closer := range g.closers {
		closer()
	}
	g.accepting.Wait()
	if g.open.Load() > 0 {
		defer time.AfterFunc(linger, g.hangUp).Stop()
		g.sending.Wait()
	}
	g.hangUp()
	g.connected.Wait()
	return g.ledger.list()
}

// Open is the number of connections that have not ended. A nil gateway has none.
func (g *Gateway) Open() int32 {
	if g == nil {
		return 0
	}
	return g.open.Load()
}

// watch calls take whenever a socket is readable, until that returns false, and once more as the gateway closes.
func (g *Gateway) watch(fd int, take func(fd int) (more bool)) {
	file := os.NewFile(uintptr(fd), "gateway")
	raw, _ := file.SyscallConn() // fails only for a nil file
	g.closers = append(g.closers, func() { _ = file.SetDeadline(time.Unix(1, 0)) })
	drain := func(fd uintptr) {
		for until := time.Now().Add(linger); take(int(fd)) && (g.running.Err() == nil || time.Now().Before(until)); {
			continue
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

func (g *Gateway) accept(listener int, serve func(*session) error) {
	g.watch(listener, func(listener int) bool {
		conn, err := acceptOn(listener)
		switch {
		case errors.Is(err, errNoClient):
			return false
		case err != nil:
			g.Blocked(&Refusal{Category: "limit", What: "a connection, as Cordon itself has too many open files", Hint: "raise its limit with ulimit -Hn"})
			time.Sleep(50 * time.Millisecond)
			return g.running.Err() == nil
		}
		g.start(conn, serve)
		return true
	})
}

// start serves a connection, if there is room for it.
func (g *Gateway) start(conn insider, serve func(*session) error) bool {
	if g.open.Add(1) > maxConnections {
		g.open.Add(-1)
		g.ledger.add(Connection{Host: otherHosts, Verdict: Blocked})
		g.Blocked(&Refusal{Category: "limit", What: "more than " + strconv.Itoa(maxConnections) + " connections at once", Hint: "close some"})
		reset(conn)
		return false
	}
	g.sending.Add(1)
	g.connected.Go(func() {
		s := newSession(g, conn)
		stop := context.AfterFunc(g.serving, func() { _ = conn.Close() })
		s.finish(serve(s))
		if stop(); g.open.Add(-1) == 0 {
			g.pipes.closeIdle()
		}
	})
	return true
}
