package config

import (
	"context"
	"net/http"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// Key is a secret from a whole agent's own set-up. As with a credential, the sandbox holds a placeholder, which the
// gateway replaces on the way to the key's hosts. With no hosts, the placeholder opens nothing.
type Key struct {
	// Credential has its name, hosts and header, and the variables that hold the placeholder.
	policy.Credential
	Placeholder string
	// Real is its value at the start, if it has one.
	Real string
	// Value, if it is set, gives the value for each request. It may renew that through the gateway's client.
	Value func(ctx context.Context, client *http.Client) (string, error)
	// Check, if it is set, sees each request once the value is in it. It may refuse the request.
	Check func(r *http.Request) error
	// Admit, if it is set, sees each request to the key's hosts before the gateway judges it. It may refuse it, or put
	// the placeholder where the gateway looks for one.
	Admit func(r *http.Request) error
	// Send, if it is set, takes each request to the key's hosts that has passed. It may answer that itself. next sends
	// it, or another request, to a host that the policy allows.
	Send func(r *http.Request, next http.RoundTripper) (*http.Response, error)
	// AllowsPlain lets it go over plain HTTP, where the user's own URL asks for that.
	AllowsPlain bool
	// InURL has it replaced in a request's path and query too, where the user's own URL has it there.
	InURL bool
	// IsWord means that Real could be a word of ordinary text, so it is not searched for.
	IsWord bool
}

// Showable is an error of Key.Send that quotes no secret, and so may be shown.
type Showable struct{ Err error }

func (s Showable) Error() string { return s.Err.Error() }
