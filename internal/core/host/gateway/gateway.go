// Package gateway is the sandbox's only way to the network. It runs on the host, and serves sockets that init opened
// inside: a name server, and one port for HTTP proxy requests, SOCKS5 and the connections that the guard routes there.
//
// Start with pipeline.go, where judgeAndDial judges every outgoing connection. Then read session.go, which follows one
// client from accept to close, and sniff.go, which checks the host names that the client sends to the server.
// Credentials, request rules and the cooldown are optional; they come in through Interceptor. So is a company's
// proxy, which comes in through ParentProxy.
package gateway

import (
	"context"
	"crypto/x509"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

const (
	// DialTimeout bounds resolving and connecting to a server, and likewise a TLS handshake with it.
	DialTimeout = 30 * time.Second
	// HandshakeTimeout is how long a client has to finish a handshake or a request's head, once it has begun.
	HandshakeTimeout = 10 * time.Second
	// Linger is how long data that a command sent may take to leave, after the command has ended.
	Linger = 2 * time.Second

	maxConnections = 4096
)

// Options configure a gateway.
type Options struct {
	Policy *policy.Policy
	// Getenv gives the host's variables, which may name a company's proxy.
	Getenv func(name string) (string, bool)
	// NewParentProxy may be nil. Every server is then dialled directly.
	NewParentProxy func(*Gateway) ParentProxy
	// Roots verify the gateway's own TLS connections. Nil means the system's roots.
	Roots *x509.CertPool
	// Intercept may be nil if the policy has no request rules, credentials or cooldown.
	Intercept NewInterceptor
	// Blocked is called before a client is refused.
	Blocked func(*BlockedError)
	Warn    func(string)
	// IsReserved, if it is set, reports whether Cordon's own API listens on a port of the host's loopback.
	IsReserved func(port uint16) bool
	// Noted, if it is set, is called as each connection ends.
	Noted func(Connection)
	// Requested, if it is set, is shown the query and the headers' values of the HTTP requests that can be read.
	Requested func(target policy.Target, query string, values []string)
	// Sign, if it is set, serves a client that starts with link.SignMark. Its requests lead to no server.
	Sign func(ctx context.Context, request io.Reader, client net.Conn)
	// Hook is like Sign, for link.HookMark.
	Hook func(ctx context.Context, request io.Reader, client net.Conn)
}

// Gateway serves one sandbox.
type Gateway struct {
	Options
	interceptor Interceptor // nil unless Options.Intercept is set
	parent      ParentProxy // nil unless Options.NewParentProxy is set
	hostPorts   []uint16

	// Tests replace these three.
	lookup           func(ctx context.Context, network, name string) ([]netip.Addr, error)
	ownAddresses     func() ([]netip.Addr, error)
	handshakeTimeout time.Duration

	names           virtualAddresses
	log             connectionLog
	pipes           pipePool
	recentlyReached targetSet // servers that a routed client need not wait for
	unresolvable    targetSet // names on which the resolver timed out ahead of a proxy; each costs one wait
	connectWait     waitBudget

	open        atomic.Int32 // connections
	nameClients atomic.Int32

	// running ends with the command. serving ends later, when the connections are cut off.
	running, serving        context.Context
	stopRunning, endServing context.CancelFunc
	// Each connection is in sending until nothing more can come from its client, and in connected until it ends.
	accepting, sending, connected sync.WaitGroup
	stopWatching                  []func()
	published                     []net.Listener
}

// New returns a gateway that has nothing to serve yet. It fails if the policy needs an interceptor and has none.
func New(options Options) (*Gateway, error) {
	g := &Gateway{
		Options:          options,
		hostPorts:        options.Policy.Ports(policy.HostPorts),
		lookup:           net.DefaultResolver.LookupNetIP,
		ownAddresses:     ownAddresses,
		handshakeTimeout: HandshakeTimeout,
		log:              connectionLog{onAdd: options.Noted},
	}
	g.serving, g.endServing = context.WithCancel(context.Background())
	g.running, g.stopRunning = context.WithCancel(g.serving)
	if g.NewParentProxy != nil {
		g.parent = g.NewParentProxy(g)
	}
	if err := g.connectInterceptor(); err != nil {
		return nil, err
	}
	return g, nil
}

// Serving returns a context that ends when Close cuts off the remaining connections.
func (g *Gateway) Serving() context.Context { return g.serving }

// Close waits until every connection has ended, and returns the log of them. Call it after the command has ended.
func (g *Gateway) Close() []Connection {
	g.stopRunning()
	g.Unpublish()
	for _, stop := range g.stopWatching {
		stop()
	}
	g.accepting.Wait()
	if g.open.Load() > 0 {
		defer time.AfterFunc(Linger, g.endServing).Stop()
		g.sending.Wait()
	}
	g.endServing()
	g.connected.Wait()
	return g.log.list()
}

// Open is the number of connections that have not ended. A nil gateway has none.
func (g *Gateway) Open() int32 {
	if g == nil {
		return 0
	}
	return g.open.Load()
}
