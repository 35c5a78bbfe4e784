package intercept

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/cooldown"
	"github.com/cordon/cordon/internal/feature/requestrules"
)

// targetKey carries the admitted target from a request to its dial, so that the URL's host is never parsed again.
type targetKey struct{}

func withTarget(ctx context.Context, target policy.Target) context.Context {
	return context.WithValue(ctx, targetKey{}, target)
}

// dialError comes before any request was sent, so it cannot quote a credential.
type dialError struct{ error }

func (d dialError) Unwrap() error { return d.error }

func isDialError(err error) bool {
	_, is := errors.AsType[dialError](err)
	return is
}

// newTransport returns a transport that has the gateway dial the target in each request's context.
func (in *interceptor) newTransport(basis gateway.Basis) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			stop := context.AfterFunc(in.gateway.Serving(), cancel)
			defer stop()
			target, _ := ctx.Value(targetKey{}).(policy.Target)
			conn, err := in.gateway.Dial(ctx, target, basis)
			if err != nil {
				return nil, dialError{err}
			}
			return conn, nil
		},
		TLSClientConfig:        &tls.Config{RootCAs: in.gateway.Roots},
		TLSHandshakeTimeout:    gateway.DialTimeout,
		ForceAttemptHTTP2:      true,
		MaxResponseHeaderBytes: 4 * wire.MaxHandshake,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        time.Minute,
	}
}

// newUpstream returns the transport for intercepted requests. Its connections close with the gateway.
func (in *interceptor) newUpstream() *http.Transport {
	transport := in.newTransport(gateway.ByPolicy)
	transport.DisableCompression = true
	context.AfterFunc(in.gateway.Serving(), func() {
		transport.CloseIdleConnections()
		// The connections whose requests were just cut off become idle a moment later.
		time.AfterFunc(gateway.Linger, transport.CloseIdleConnections)
	})
	return transport
}

// targetTransport sends the requests for one target, by way of the cooldown if the target is a package registry.
type targetTransport struct {
	in        *interceptor
	transport http.RoundTripper
	target    policy.Target
}

func (t targetTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if relays := t.in.relaysFor(t.target); relays != nil {
		return t.sendRelayed(request, relays)
	}
	if !t.in.Cooldown.Covers(t.target) {
		return t.transport.RoundTrip(request)
	}
	requestrules.DropOverrides(request.Header)
	response, err := t.in.Cooldown.RoundTrip(request, t.target, t.sendForCooldown)
	if held, ok := errors.AsType[*cooldown.HeldError](err); ok {
		block := &gateway.BlockedError{Category: "cooldown", What: held.What, Hint: held.Hint}
		t.in.gateway.Blocked(block)
		return nil, block
	}
	return response, err
}

// sendForCooldown applies the policy to the cooldown's own requests too, as the command chooses what is looked up.
func (t targetTransport) sendForCooldown(request *http.Request, target policy.Target) (*http.Response, error) {
	target, err := t.in.gateway.Admit(target)
	if err != nil {
		return nil, err
	}
	if err := t.in.applyRules(request, target); err != nil {
		return nil, err
	}
	return t.transport.RoundTrip(request.WithContext(withTarget(request.Context(), target)))
}
