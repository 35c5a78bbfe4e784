// Package intercept acts as the server for the hosts whose traffic the policy needs to see. It ends the client's TLS,
// applies request rules and the cooldown, swaps a credential's placeholder for the real value, and takes real values
// out of the response. It also logs in to PostgreSQL and Redis for a client that holds only a placeholder.
//
// It reaches a real server only through gateway.Gateway.Dial, so the gateway judges every connection as usual.
//
// For HTTP, read server.go, and then serveRequest in request.go. foreign.go refuses somebody else's key, and
// login.go serves a whole agent's logins. For databases, start with database.go.
package intercept

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/cooldown"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Options configure an interceptor. The request rules come from the gateway's policy.
type Options struct {
	// Authority may be nil if no HTTP is intercepted: there are no rules, no cooldown and no credential with hosts.
	Authority   *Authority
	Credentials []Credential
	// Given has the values of the variables that the user passes in. A key among them is not somebody else's.
	Given []string
	// Login may be nil.
	Login *Login
	// Cooldown may be nil.
	Cooldown *cooldown.Filter
	// Limit may be nil.
	Limit Limit
}

// Login is a whole agent's. Its hosts are checked for somebody else's key, as a credential's are.
type Login config.Login

func (l *Login) covers(target policy.Target) bool {
	return l != nil && slices.ContainsFunc(l.Routes, func(route config.Route) bool { return route.Covers(target) })
}

// interceptor serves one gateway. It is a gateway.Interceptor.
type interceptor struct {
	Options
	gateway *gateway.Gateway
	// upstream sends requests on to the real servers.
	upstream func() *http.Transport
	// realValues replaces the credentials' real values in a response.
	realValues func() *secret.Replacer
	issued     keyring
	// replaying counts the bytes of the requests that are kept, to be sent again after a 401.
	replaying atomic.Int64
	// loginValues has the last replacer for the logins' tokens.
	loginValues atomic.Pointer[tokenReplacer]
}

// New returns the value for gateway.Options.Intercept.
func New(options Options) gateway.NewInterceptor {
	return func(g *gateway.Gateway) gateway.Interceptor { return newInterceptor(g, options) }
}

func newInterceptor(g *gateway.Gateway, options Options) *interceptor {
	in := &interceptor{Options: options, gateway: g}
	in.upstream = sync.OnceValue(in.newUpstream)
	in.realValues = sync.OnceValue(in.newRealValueReplacer)
	return in
}

func (in *interceptor) Covers(target policy.Target) bool {
	return in.hasCredential(target) || in.Login.covers(target) ||
		in.gateway.Policy.HasRules(target) || in.Cooldown.Covers(target)
}

func (in *interceptor) Intercept(target policy.Target, encryption wire.Encryption) gateway.InterceptedConn {
	return in.serve(&connection{target: target, encryption: encryption})
}

func (in *interceptor) Handler(port uint16) gateway.Handler {
	i := slices.IndexFunc(in.Credentials, func(c Credential) bool { return c.Port == port })
	if i < 0 {
		return nil
	}
	c := &in.Credentials[i]
	return func(s *gateway.Session) error {
		if c.Database != nil {
			return (&databaseSession{Session: s, gateway: in.gateway, credential: c}).serve()
		}
		return in.serveBaseURL(s, c)
	}
}

func (in *interceptor) TakeFailureHint() string { return in.Cooldown.TakeHidden() }

func (in *interceptor) HintFor(target policy.Target) string {
	if in.Login == nil || !(policy.Credential{Hosts: in.Login.SignInHosts}).Covers(target) {
		return ""
	}
	return "no login is made or ended in a session; " + in.Login.Advice
}

// serveBaseURL serves a client that sends plain HTTP to a credential's port, for the credential's first host.
func (in *interceptor) serveBaseURL(s *gateway.Session, c *Credential) error {
	s.SetErrorReply(gateway.HTTPErrorReply)
	base, _ := c.Base()
	target, err := in.gateway.Admit(base)
	if err != nil {
		return err
	}
	err = s.Connect(target, func(context.Context) (net.Conn, error) {
		return in.serve(&connection{target: target, encryption: wire.TLS, isBaseURL: true}), nil
	})
	if err != nil {
		return err
	}
	s.StartDownstream()
	return s.Relay()
}
