package intercept

import (
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/secret"
)

// categorySecret is the category of a block that concerns a credential.
const categorySecret = "secret"

// Credential is a real value, and the placeholder that the sandbox holds for it in one run.
type Credential struct {
	policy.Credential
	Real, Placeholder string
	// Port is on the sandbox's loopback, for the base URL or the database. It is 0 if there is neither.
	Port uint16
	// Database is nil for a credential that is sent in HTTP. Otherwise Real is the database's password.
	Database *Database
	// Key is nil unless it comes from a whole agent's own set-up.
	Key *config.Key
}

func (c *Credential) isPlaceholder(text string) bool {
	return subtle.ConstantTimeCompare([]byte(text), []byte(c.Placeholder)) == 1
}

func (in *interceptor) hasCredential(target policy.Target) bool {
	return slices.ContainsFunc(in.Credentials, func(c Credential) bool { return c.Covers(target) })
}

// putCredentials replaces the placeholders in a request's headers, where target may see the real value. It returns the
// replacers that take real values out of the response, in the order in which to apply them.
func (in *interceptor) putCredentials(
	r *http.Request, target policy.Target, encryption wire.Encryption,
) (replacers []*secret.Replacer, err error) {
	for i := range in.Credentials {
		c := &in.Credentials[i]
		if (!c.isIn(r.Header) && !c.isInURL(r.URL)) || !in.maySend(c, target, encryption) {
			continue
		}
		own, err := in.putCredential(r, *c)
		if err != nil {
			block := &gateway.BlockedError{
				Category: categorySecret, What: c.Name + ", for " + target.String(), Hint: err.Error(),
			}
			in.gateway.Blocked(block)
			return nil, block
		}
		replacers = append(replacers, own...)
	}
	if realValues := in.realValues(); realValues != nil && in.hasCredential(target) {
		replacers = append(replacers, realValues)
	}
	return replacers, nil
}

func (c *Credential) headers() []string { return []string{"Authorization", "X-Api-Key", c.Header} }

// isIn reports whether a header holds the placeholder where it would be replaced.
func (c *Credential) isIn(header http.Header) bool {
	return slices.ContainsFunc(c.headers(), func(name string) bool {
		return slices.ContainsFunc(header.Values(name), func(value string) bool {
			swapped, _ := c.swap(value)
			return swapped != value
		})
	})
}

// putCredential takes a copy of the credential, as its value may be a new one for this request.
func (in *interceptor) putCredential(r *http.Request, c Credential) (replacers []*secret.Replacer, err error) {
	if c.Key != nil && c.Key.Value != nil {
		if c.Real, err = c.Key.Value(r.Context(), in.ownClient()); err != nil {
			return nil, err
		}
		renewed := new(secret.Replacer)
		renewed.Swap(c.Real, c.Placeholder)
		replacers = append(replacers, renewed)
	}
	for _, name := range c.headers() {
		values := r.Header.Values(name)
		for i, value := range values {
			swapped, isBasic := c.swap(value)
			values[i] = swapped
			if isBasic {
				// A server that echoes the whole header then gives the client back exactly what it sent.
				whole := new(secret.Replacer)
				whole.Exactly(strings.Fields(swapped)[1], strings.Fields(value)[1])
				replacers = slices.Insert(replacers, 0, whole)
			}
		}
	}
	if err := c.putInURL(r); err != nil {
		return nil, err
	}
	if c.Key != nil && c.Key.Check != nil {
		err = c.Key.Check(r)
	}
	return replacers, err
}

// maySend reports whether c's real value may go to target. If not, it tells the user why the placeholder stays.
func (in *interceptor) maySend(c *Credential, target policy.Target, encryption wire.Encryption) bool {
	var hint string
	switch {
	case c.Database != nil || !c.Covers(target):
		hint = "that is not one of its hosts; add it to hosts in [credentials." + c.Name + "]"
	case encryption != wire.TLS && (c.Key == nil || !c.Key.AllowsPlain):
		hint = "it goes only over TLS; use https://"
	default:
		return true
	}
	what := "the credential " + c.Name + ", for " + target.String()
	in.gateway.Blocked(&gateway.BlockedError{Category: categorySecret, What: what, Hint: hint})
	return false
}

// swap puts the real value into a header's value, which may be the placeholder, a scheme and the placeholder, or a
// Basic login with the placeholder as its user or password. It returns any other value unchanged.
func (c *Credential) swap(value string) (swapped string, isBasic bool) {
	words := strings.Fields(value)
	if len(words) == 0 || len(words) > 2 {
		return value, false
	}
	last := len(words) - 1
	if c.isPlaceholder(words[last]) {
		words[last] = c.Real
		return strings.Join(words, " "), false
	}
	pair, _ := base64.StdEncoding.DecodeString(words[last])
	user, password, found := strings.Cut(string(pair), ":")
	switch {
	case !found || !strings.EqualFold(words[0], "Basic"):
		return value, false
	case c.isPlaceholder(password):
		password = c.Real
	case c.isPlaceholder(user):
		user = c.Real
	default:
		return value, false
	}
	return words[0] + " " + base64.StdEncoding.EncodeToString([]byte(user+":"+password)), true
}

// newRealValueReplacer returns nil if no credential is sent in HTTP.
func (in *interceptor) newRealValueReplacer() (replacer *secret.Replacer) {
	for _, c := range in.Credentials {
		if c.Database != nil || len(c.Real) < secret.Shortest || (c.Key != nil && c.Key.IsWord) {
			continue
		}
		if replacer == nil {
			replacer = new(secret.Replacer)
		}
		replacer.Swap(c.Real, c.Placeholder)
		replacer.Exactly(strings.ToLower(c.Real), c.Placeholder) // for the name of a header, which loses its case
	}
	return replacer
}
