package gateway

import (
	"errors"
	"net"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Interceptor takes the place of the servers whose traffic the policy needs to see: those with a credential, request
// rules or a cooldown. It reaches the real servers only through Gateway.Dial, so its connections are judged too.
type Interceptor interface {
	// Covers reports whether connections to target must go through Intercept.
	Covers(target policy.Target) bool
	// Intercept returns a connection that acts as target's server.
	Intercept(target policy.Target, encryption wire.Encryption) InterceptedConn
	// Handler returns what serves a credential's port on the sandbox's loopback, or nil for any other port.
	Handler(port uint16) Handler
	// HintFor returns what the user may rather do about a blocked target than allow it, or "".
	HintFor(target policy.Target) string
	// TakeFailureHint returns what may explain the failure of a command since the last call, or "".
	TakeFailureHint() string
}

// InterceptedConn leads to the interceptor in place of a server.
type InterceptedConn interface {
	net.Conn
	// NeverReached reports whether dialling the real server failed, and no request was ever answered. The failure is
	// then in the log already, and the connection is not logged as allowed.
	NeverReached() bool
}

// NewInterceptor makes the interceptor for a gateway.
type NewInterceptor func(*Gateway) Interceptor

var errNoInterceptor = errors.New("the policy has request rules, credentials or a cooldown, " +
	"and this program was built without the feature that enforces them")

// connectInterceptor fails closed: without an interceptor, rules and the cooldown would be ignored in silence.
func (g *Gateway) connectInterceptor() error {
	if g.Intercept != nil {
		g.interceptor = g.Intercept(g)
		return nil
	}
	credentials, err := g.Policy.UsedCredentials()
	if err != nil {
		return err
	}
	if len(credentials) > 0 || len(g.Policy.Entries(policy.Rules)) > 0 || g.Policy.HasCooldown() {
		return errNoInterceptor
	}
	return nil
}

// TakeFailureHint returns what may explain the failure of a command since the last call, or "".
func (g *Gateway) TakeFailureHint() string {
	if g.interceptor == nil {
		return ""
	}
	return g.interceptor.TakeFailureHint()
}
