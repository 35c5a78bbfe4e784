package intercept

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/httppipe"
)

const (
	copyBufferSize = 32 << 10
	// tlsHandshakeRecord is the first byte that a TLS client sends.
	tlsHandshakeRecord = 22
)

// connection is the server's end of an intercepted connection.
type connection struct {
	httppipe.End
	reader *bufio.Reader
	target policy.Target
	// encryption is how the real server is reached. It becomes TLS when the client starts TLS.
	encryption wire.Encryption
	// isBaseURL means that the client came by a credential's port, so its requests do not name the real server.
	isBaseURL bool
	// ctx ends when the client has closed both directions.
	ctx context.Context

	sawRequest, sawResponse, dialFailed atomic.Bool
}

func (c *connection) Read(buffer []byte) (int, error) { return c.reader.Read(buffer) }

// sessionEnd is the other end. The gateway's session takes it for the server, so its name checks and its log apply.
type sessionEnd struct {
	httppipe.End
	server *connection
}

func (e sessionEnd) NeverReached() bool {
	return e.server.dialFailed.Load() && !e.server.sawResponse.Load()
}

// serve starts an HTTP server for c, and returns the connection that leads to it.
func (in *interceptor) serve(c *connection) gateway.InterceptedConn {
	ctx, cancel := context.WithCancel(in.gateway.Serving())
	clientEnd, serverEnd := httppipe.New(cancel)
	c.ctx = ctx
	c.End = serverEnd
	c.reader = bufio.NewReaderSize(serverEnd, copyBufferSize)
	go in.serveHTTP(c)
	return sessionEnd{clientEnd, c}
}

func (in *interceptor) serveHTTP(c *connection) {
	if !c.target.IsWeb() && !c.isBaseURL {
		// In some other protocols the server speaks first, so such a client would wait for ever.
		_ = c.SetReadDeadline(time.Now().Add(gateway.HandshakeTimeout))
	}
	first, err := c.reader.Peek(1)
	_ = c.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		in.blockOtherProtocol(c.target)
	}
	var conn net.Conn = c
	if err == nil && first[0] == tlsHandshakeRecord {
		conn, err = in.acceptTLS(c)
	}
	if err != nil {
		_ = c.Close()
		return
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { in.admitAndServe(w, r, c) }),
		ErrorLog:          httppipe.NoLog(),
		ReadHeaderTimeout: gateway.HandshakeTimeout,
		MaxHeaderBytes:    wire.MaxHandshake,
		Protocols:         new(http.Protocols),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed && !c.sawRequest.Load() && !c.target.IsWeb() && c.encryption == wire.Plain {
				in.blockOtherProtocol(c.target)
			}
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	httppipe.ServeConn(server, conn)
}

func (in *interceptor) blockOtherProtocol(target policy.Target) {
	_ = in.gateway.Block("something other than HTTP, on a connection to "+target.String(),
		"network.rules, a credential or the cooldown covers that port; name only the web port there")
}

// acceptTLS answers the client's handshake with a certificate for the target, whichever name the client asks for.
func (in *interceptor) acceptTLS(c *connection) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(c.ctx, gateway.HandshakeTimeout)
	defer cancel()
	c.encryption = wire.TLS
	conn := tls.Server(c, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return in.Authority.certificate(c.target)
		},
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true,
	})
	err := conn.HandshakeContext(ctx)
	if err != nil && ctx.Err() == nil && !errors.Is(err, io.EOF) {
		in.gateway.Warn("a client gave up on TLS with " + c.target.String() + ", which the gateway opens; " +
			"have it trust $SSL_CERT_FILE, or use a credential's base URL")
	}
	return conn, err
}
