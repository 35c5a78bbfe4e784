package config

import (
	"errors"
	"net/http"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// Login has a whole agent's logins, of which the sandbox holds placeholders.
type Login struct {
	Routes []Route
	// SignInHosts are where the agent would make a login.
	SignInHosts []string
	// Advice says how the user logs in anew.
	Advice string
}

// Route says where one login goes.
type Route struct {
	// Credential has its name, hosts and header. The hosts are checked for somebody else's key.
	policy.Credential
	Tokens
	// AllowsPlain lets it go over plain HTTP, where the user's own URL asks for that.
	AllowsPlain bool
	// Posts, if it is set, has the only paths at or beneath which it may do more than read.
	Posts []string
	// Check, if it is set, may refuse a request, as a Key's does.
	Check func(*http.Request) error
	// RefreshURL is where the agent asks for new tokens.
	RefreshURL string
	// Advice says how to get this login anew, and PostsAdvice how to add to Posts.
	Advice, PostsAdvice string
}

// Tokens are those of one login. Each method that takes a client may renew them through it.
type Tokens interface {
	// IsToken reports whether text stands for the token that opens the hosts, and IsPlaceholder for any token.
	IsToken(text string) bool
	IsPlaceholder(text string) bool
	// Token returns the real one. rejected, unless it is "", has just got a 401.
	Token(client http.RoundTripper, rejected string) (string, error)
	// Swaps returns each real token that a host might repeat, with its placeholder.
	Swaps() [][2]string
	// Answer returns the JSON for the agent's own request for a refresh, which has these fields.
	Answer(client http.RoundTripper, fields map[string]string) ([]byte, error)
}

// ErrLoggedOut means that only a new login can help.
var ErrLoggedOut = errors.New("it has ended")
