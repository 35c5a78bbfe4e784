package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// relayRequests stands in for a connection to a web server, where the company's proxy
// makes no tunnel to port 80. It sends each request there as one for a full URL.
func (g *Gateway) relayRequests(via *parent, target policy.Target) net.Conn {
	// A client that has only finished sending still wants its answer, so this ends with Close.
	ctx, cancel := context.WithCancel(g.serving)
	forward := &httputil.ReverseProxy{
		Transport: &http.Transport{
			Proxy:       http.ProxyURL(&url.URL{Scheme: "http", Host: via.url.Host, User: via.url.User}),
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return g.dialParent(ctx, via) },

			DisableCompression: true, DisableKeepAlives: true,
		},
		Rewrite: func(r *httputil.ProxyRequest) { aim(r, target, false) },
		// A proxy's own error page may quote the request, and so the password.
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusProxyAuthRequired || response.Header.Get("X-Squid-Error") != "" {
				return proxyStatus(response.StatusCode)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, isAnswer := errors.AsType[proxyStatus](err); !isAnswer {
				err = errors.New("it gave no answer in HTTP")
			}
			http.Error(w, fmt.Sprintf("cordon: the proxy in %s did not fetch from %s: %v", via.variable, target, err), http.StatusBadGateway)
		},
		FlushInterval: -1,
		ErrorLog:      silent,
	}
	server := &http.Server{ErrorLog: silent, ReadHeaderTimeout: g.handshakeTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodTrace || r.Method == http.MethodConnect {
			http.Error(w, "cordon: "+r.Method+" is not sent to a company's proxy", http.StatusMethodNotAllowed)
			return
		}
		forward.ServeHTTP(w, r.WithContext(ctx))
	})}
	near, far := halfClosablePipe(cancel)
	go func() { _ = server.Serve(&single{conn: far}) }()
	return near
}

// single is a listener with one connection, which outlives it.
type single struct {
	conn net.Conn
	once sync.Once
}

func (s *single) Accept() (conn net.Conn, err error) {
	err = net.ErrClosed
	s.once.Do(func() { conn, err = s.conn, nil })
	return conn, err
}

func (s *single) Close() error { return nil }

func (s *single) Addr() net.Addr { return s.conn.LocalAddr() }

// pipeEnd reads from one net.Pipe and writes to another, so that it can close half.
type pipeEnd struct {
	net.Conn
	out    net.Conn
	closed func()
}

func halfClosablePipe(nearClosed func()) (near, far net.Conn) {
	nearIn, farOut := net.Pipe()
	farIn, nearOut := net.Pipe()
	return pipeEnd{nearIn, nearOut, nearClosed}, pipeEnd{farIn, farOut, func() {}}
}

func (p pipeEnd) Write(data []byte) (int, error) { return p.out.Write(data) }

func (p pipeEnd) CloseWrite() error { return p.out.Close() }

func (p pipeEnd) Close() error {
	p.closed()
	return errors.Join(p.out.Close(), p.Conn.Close())
}
