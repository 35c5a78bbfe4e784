package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// mustOpen reports whether the gateway has to see the requests to a target.
func (g *Gateway) mustOpen(target policy.Target) bool {
	return g.Policy.HasRules(target) || g.hasCredential(target) || g.Cooldown.Covers(target)
}

// opened is the gateway's own end of a connection, where it stands in for the server.
type opened struct {
	net.Conn
	reader *bufio.Reader
	target policy.Target
	// secured means that the server is to be reached by TLS, and isBase that the client does not name it.
	secured, isBase bool
	// ctx ends when the client has gone for good.
	ctx     context.Context
	hadHTTP atomic.Bool
	// Unless the server has answered one request, a failure stands for the connection in the record.
	wasAnswered, hasFailed atomic.Bool
}

func (o *opened) Read(buffer []byte) (int, error) { return o.reader.Read(buffer) }

// CloseWrite lets the server's end of a WebSocket reach the client.
func (o *opened) CloseWrite() error {
	closeWrite(o.Conn)
	return nil
}

// standIn returns what a session takes for the server, so that its checks and its record apply as they are.
func (s *session) standIn(o *opened) net.Conn {
	s.standing = o
	ctx, cancel := context.WithCancel(s.serving)
	near, far := halfClosablePipe(cancel)
	o.Conn, o.reader, o.ctx = far, bufio.NewReaderSize(far, largeBuffer/2), ctx
	go s.serveOpened(o)
	return near
}

var silent = log.New(io.Discard, "", 0)

func (g *Gateway) serveOpened(o *opened) {
	refuseOther := func() {
		_ = g.refuse("something other than HTTP, on a connection to "+o.target.String(), "network.rules, a credential or the cooldown covers that port; name only the web port there", policy.Grant{})
	}
	if !o.target.IsWeb() && !o.isBase {
		_ = o.SetReadDeadline(time.Now().Add(g.handshakeTimeout)) // the client may be waiting for a greeting
	}
	first, err := o.reader.Peek(1)
	if _ = o.SetReadDeadline(time.Time{}); errors.Is(err, os.ErrDeadlineExceeded) {
		refuseOther()
	}
	var conn net.Conn = o
	if err == nil && first[0] == recordHandshake {
		conn, err = g.greet(o)
	}
	if err != nil {
		_ = o.Close()
		return
	}
	server := &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serveRequest(w, r, o) }),
		ErrorLog: silent, ReadHeaderTimeout: g.handshakeTimeout, MaxHeaderBytes: maxHandshake, Protocols: new(http.Protocols),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed && !o.hadHTTP.Load() && !o.target.IsWeb() && !o.secured {
				refuseOther()
			}
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	_ = server.Serve(&single{conn: conn})
}

func (g *Gateway) greet(o *opened) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(o.ctx, g.handshakeTimeout)
	defer cancel()
	o.secured = true
	conn := tls.Server(o, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return g.Authority.certificate(o.target) },
		NextProtos:     []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
	})
	err := conn.HandshakeContext(ctx)
	if err != nil && ctx.Err() == nil && !errors.Is(err, io.EOF) {
		g.Warn("a client gave up on TLS with " + o.target.String() + ", which the gateway opens; have it trust $SSL_CERT_FILE, or use a credential's base URL")
	}
	return conn, err
}
