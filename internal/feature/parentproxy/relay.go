package parentproxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/httppipe"
)

// relayRequests is for a parent proxy that opens no tunnel to port 80. It returns a connection that acts as the web
// server, and sends each request to the proxy as a request for a full URL.
func (d *dialer) relayRequests(parent *parentProxy, target policy.Target) net.Conn {
	// A client that has only finished sending still wants its answer, so requests are cancelled only by Close.
	ctx, cancel := context.WithCancel(d.gateway.Serving())
	forward := &httputil.ReverseProxy{
		Transport: &http.Transport{
			Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: parent.url.Host, User: parent.url.User}),
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return d.dialProxy(ctx, parent)
			},
			DisableCompression: true,
			DisableKeepAlives:  true,
		},
		Rewrite: func(r *httputil.ProxyRequest) { httppipe.PointAt(r, target, wire.Plain) },
		// A proxy's own error page may quote the request, and with it the proxy's password.
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusProxyAuthRequired || response.Header.Get("X-Squid-Error") != "" {
				return proxyStatus(response.StatusCode)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, wasDeclined := errors.AsType[proxyStatus](err); !wasDeclined {
				err = errProxyNotHTTP
			}
			text := fmt.Sprintf("cordon: the proxy in %s did not fetch from %s: %v", parent.variable, target, err)
			http.Error(w, text, http.StatusBadGateway)
		},
		FlushInterval: -1,
		ErrorLog:      httppipe.NoLog(),
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodTrace || r.Method == http.MethodConnect {
			http.Error(w, "cordon: "+r.Method+" is not sent to a company's proxy", http.StatusMethodNotAllowed)
			return
		}
		forward.ServeHTTP(w, r.WithContext(ctx))
	})
	clientEnd, serverEnd := httppipe.New(cancel)
	server := &http.Server{Handler: handler, ErrorLog: httppipe.NoLog(), ReadHeaderTimeout: gateway.HandshakeTimeout}
	go httppipe.ServeConn(server, serverEnd)
	return clientEnd
}
