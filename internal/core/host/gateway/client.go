package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// Client makes requests from the host, under the rules that a sandbox has.
type Client struct {
	gateway   *Gateway
	transport *http.Transport
}

// targetKey carries the admitted target from a request to its dial.
type targetKey struct{}

// NewClient needs no Close.
func NewClient(options Options) *Client {
	g := New(options)
	return &Client{g, g.newTransport()}
}

// RoundTrip follows no redirect, so each is judged as a request of its own.
func (c *Client) RoundTrip(ctx context.Context, request *http.Request) (*http.Response, error) {
	admitted, err := c.admit(ctx, request)
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	response, err := cooled{c.gateway, c.transport, admitted.Context().Value(targetKey{}).(policy.Target)}.RoundTrip(admitted)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		// Its body would be the bare connection, which heeds no context.
		_ = response.Body.Close()
		return nil, errors.New("the server switched to another protocol, and only HTTP is spoken here")
	}
	return response, err
}

func (c *Client) admit(ctx context.Context, request *http.Request) (*http.Request, error) {
	port := map[string]uint16{"http": 80, "https": 443}[request.URL.Scheme]
	if port == 0 || request.URL.Opaque != "" || request.Method == http.MethodConnect {
		return nil, fmt.Errorf("only requests for http:// and https:// URLs are made, and %q is not one", request.URL.Redacted())
	}
	target, err := c.gateway.admitAuthority(request.URL.Host, port)
	if err == nil && request.Host != "" {
		err = c.gateway.checkAuthority(target, request.Host, "Host header")
	}
	if err != nil {
		return nil, err
	}
	admitted := request.Clone(context.WithValue(ctx, targetKey{}, target))
	admitted.URL.Host = strings.TrimSuffix(target.String(), ":"+strconv.Itoa(int(port)))
	if request.Host == request.URL.Host {
		admitted.Host = ""
	}
	return admitted, c.gateway.applyRules(admitted, target)
}

// CloseIdleConnections closes those that are kept for later requests.
func (c *Client) CloseIdleConnections() { c.transport.CloseIdleConnections() }
