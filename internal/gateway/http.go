package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/cordon/cordon/internal/policy"
)

// httpProxy serves CONNECT and plain proxy requests. It is the listener of its
// own server, and is fed the connections that are not SOCKS.
type httpProxy struct {
	*Gateway
	address  net.Addr
	incoming chan net.Conn
	done     <-chan struct{}
	forward  *httputil.ReverseProxy
}

// targetKey carries the admitted target from a request to its dial.
type targetKey struct{}

func (g *Gateway) startHTTP(ctx context.Context, address net.Addr) *httpProxy {
	silent := log.New(io.Discard, "", 0)
	transport := &http.Transport{
		DisableCompression:  true,
		MaxIdleConnsPerHost: 16,
		MaxIdleConns:        128,
		IdleConnTimeout:     time.Minute,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			target, ok := ctx.Value(targetKey{}).(policy.Target)
			if !ok {
				return nil, errors.New("the request was not admitted")
			}
			return g.dial(ctx, target)
		},
	}
	p := &httpProxy{Gateway: g, address: address, incoming: make(chan net.Conn), done: ctx.Done()}
	p.forward = &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      silent,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { answerError(w, err) },
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.handle(ctx, w, r) }),
		ReadHeaderTimeout: handshakeTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          silent,
	}
	go func() {
		_ = server.Serve(p)
		transport.CloseIdleConnections()
	}()
	return p
}

func (p *httpProxy) take(c *client) {
	select {
	case p.incoming <- c:
	case <-p.done:
		_ = c.Close()
	}
}

func (p *httpProxy) Accept() (net.Conn, error) {
	select {
	case conn := <-p.incoming:
		return conn, nil
	case <-p.done:
		return nil, net.ErrClosed
	}
}

func (p *httpProxy) Close() error { return nil }

func (p *httpProxy) Addr() net.Addr { return p.address }

func (p *httpProxy) handle(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	port := r.URL.Port()
	if r.Method != http.MethodConnect {
		if r.URL.Scheme != "http" {
			http.Error(w, "cordon: this is a proxy; send CONNECT, or a request for a full http:// URL", http.StatusBadRequest)
			return
		}
		port = cmp.Or(port, "80")
	}
	target, err := p.admit(r.URL.Hostname(), port)
	switch {
	case err != nil:
		answerError(w, err)
	case r.Method == http.MethodConnect:
		p.tunnel(ctx, w, target)
	default:
		// The server has set r.Host from the URL, whatever the Host header said.
		r.URL.Host = target.String()
		p.forward.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), targetKey{}, target)))
	}
}

func (p *httpProxy) tunnel(ctx context.Context, w http.ResponseWriter, target policy.Target) {
	upstream, err := p.dial(ctx, target)
	if err != nil {
		answerError(w, err)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	c, isClient := conn.(*client)
	if err != nil || !isClient {
		_ = upstream.Close()
		return
	}
	defer c.Close()
	_, _ = io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n")
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	relay(ctx, c, early, upstream)
}

func answerError(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	if isRefusal(err) {
		status = http.StatusForbidden
	}
	http.Error(w, "cordon: "+err.Error(), status)
}
