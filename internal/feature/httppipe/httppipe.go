// Package httppipe puts an HTTP server behind an in-memory connection, so that the gateway can treat it as any other
// server. The interceptor and the parent proxy use it. Start with New and ServeConn.
package httppipe

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// End is one end of an in-memory connection. It reads from one net.Pipe and writes to another, so that its
// sending half can be closed alone.
type End struct {
	net.Conn
	out     net.Conn
	onClose func()
}

// New returns both ends of a connection. Closing the client's end calls onClientClose.
func New(onClientClose func()) (client, server End) {
	clientIn, serverOut := net.Pipe()
	serverIn, clientOut := net.Pipe()
	return End{clientIn, clientOut, onClientClose}, End{serverIn, serverOut, func() {}}
}

func (p End) Write(data []byte) (int, error) { return p.out.Write(data) }

// CloseWrite closes the sending half.
func (p End) CloseWrite() error { return p.out.Close() }

// Close closes both halves.
func (p End) Close() error {
	p.onClose()
	return errors.Join(p.out.Close(), p.Conn.Close())
}

// ServeConn hands server one connection and returns. The server goes on serving it in the background.
func ServeConn(server *http.Server, conn net.Conn) { _ = server.Serve(&oneConnListener{conn: conn}) }

type oneConnListener struct {
	conn net.Conn
	once sync.Once
}

func (l *oneConnListener) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { conn, err = l.conn, nil })
	return conn, err
}

func (l *oneConnListener) Close() error { return nil }

func (l *oneConnListener) Addr() net.Addr { return l.conn.LocalAddr() }

// NoLog returns a logger that keeps net/http's messages, which may quote a request, off the user's terminal.
func NoLog() *log.Logger { return log.New(io.Discard, "", 0) }

// PointAt sends a proxied request to target, whichever host the request names. It also restores the query and the
// forwarding headers, which a reverse proxy changes by default.
func PointAt(p *httputil.ProxyRequest, target policy.Target, encryption wire.Encryption) {
	scheme, defaultPort := "http", ":80"
	if encryption == wire.TLS {
		scheme, defaultPort = "https", ":443"
	}
	p.Out.URL.Scheme = scheme
	p.Out.URL.Host = target.String()
	p.Out.URL.User = nil
	p.Out.URL.Opaque = ""
	p.Out.URL.RawQuery = p.In.URL.RawQuery
	p.Out.Host = strings.TrimSuffix(target.String(), defaultPort)
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := p.In.Header[name]; values != nil {
			p.Out.Header[name] = values
		}
	}
}
