package intercept

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/cooldown"
)

// Client makes requests from the host, under the same network policy as a sandbox. It uses no credentials.
type Client struct {
	in        *interceptor
	transport *http.Transport
}

// NewClient returns a client, which needs no Close. filter may be nil. It sets options.Intercept itself.
func NewClient(options gateway.Options, filter *cooldown.Filter) (*Client, error) {
	var in *interceptor
	options.Intercept = func(g *gateway.Gateway) gateway.Interceptor {
		in = newInterceptor(g, Options{Cooldown: filter})
		return in
	}
	if _, err := gateway.New(options); err != nil {
		return nil, err
	}
	return &Client{in, in.newTransport(gateway.ByPolicy)}, nil
}

// RoundTrip makes one request. It follows no redirect, so that each is judged as a request of its own.
func (c *Client) RoundTrip(ctx context.Context, request *http.Request) (*http.Response, error) {
	admitted, target, err := c.admit(ctx, request)
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	response, err := targetTransport{c.in, c.transport, target}.RoundTrip(admitted)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		// The body of this response would be the bare connection, which ignores the context.
		_ = response.Body.Close()
		return nil, errors.New("the server switched to another protocol, and only HTTP is spoken here")
	}
	return response, err
}

// admit judges a request, and returns a copy that names the host and the path as they were judged.
func (c *Client) admit(ctx context.Context, request *http.Request) (*http.Request, policy.Target, error) {
	port := map[string]uint16{"http": 80, "https": 443}[request.URL.Scheme]
	if port == 0 || request.URL.Opaque != "" || request.Method == http.MethodConnect {
		const format = "only requests for http:// and https:// URLs are made, and %q is not one"
		return nil, policy.Target{}, fmt.Errorf(format, request.URL.Redacted())
	}
	target, err := c.in.gateway.AdmitAuthority(request.URL.Host, port)
	if err == nil && request.Host != "" {
		err = c.in.gateway.CheckAuthority(target, request.Host, "Host header")
	}
	if err != nil {
		return nil, target, err
	}
	admitted := request.Clone(withTarget(ctx, target))
	admitted.URL.Host = strings.TrimSuffix(target.String(), ":"+strconv.Itoa(int(port)))
	if request.Host == request.URL.Host {
		admitted.Host = ""
	}
	return admitted, target, c.in.applyRules(admitted, target)
}

// CloseIdleConnections closes the connections that are kept for later requests.
func (c *Client) CloseIdleConnections() { c.transport.CloseIdleConnections() }
