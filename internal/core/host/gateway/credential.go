package gateway

import (
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Credential is a real value, and what stands for it in one run.
type Credential struct {
	policy.Credential
	Real, Placeholder string
	// Port is on the sandbox's loopback, for the base URL or the database. It is 0 if there is neither.
	Port uint16
	// Database is nil for a credential that goes in HTTP. Otherwise Real is its password.
	Database *Database
}

func (c *Credential) isPlaceholder(text string) bool {
	return subtle.ConstantTimeCompare([]byte(text), []byte(c.Placeholder)) == 1
}

// serveCredential serves a client of a credential's port.
func (s *session) serveCredential(c *Credential) error {
	if c.Database != nil {
		return s.serveDatabase(c)
	}
	s.farewell = httpFarewell
	target, _ := c.Base()
	target, err := s.admitTarget(target)
	if err != nil {
		return err
	}
	s.attach(s.standIn(&opened{target: target, secured: true, isBase: true}), allowedNow(target))
	s.startReturn()
	return s.pass(unlimited)
}

func (g *Gateway) hasCredential(target policy.Target) bool {
	return slices.ContainsFunc(g.Credentials, func(c Credential) bool { return c.Covers(target) })
}

// putCredentials gives a request the real values that it may have. It returns
// what takes them out of the response, in the order to apply that.
func (g *Gateway) putCredentials(header http.Header, target policy.Target, secured bool) (replacers []*secret.Replacer) {
	for i := range g.Credentials {
		c := &g.Credentials[i]
		for _, name := range []string{"Authorization", "X-Api-Key", c.Header} {
			values := header.Values(name)
			for i, value := range values {
				swapped, isBasic := c.swap(value)
				switch {
				case swapped == value:
				case c.Database != nil || !c.Covers(target):
					g.withhold(c, target, "that is not one of its hosts; add it to hosts in [credentials."+c.Name+"]")
				case !secured:
					g.withhold(c, target, "it goes only over TLS; use https://")
				case isBasic:
					whole := new(secret.Replacer)
					whole.Exactly(strings.Fields(swapped)[1], strings.Fields(value)[1])
					replacers = append(replacers, whole)
					fallthrough
				default:
					values[i] = swapped
				}
			}
		}
	}
	if reflected := g.reflected(); reflected != nil && g.hasCredential(target) {
		replacers = append(replacers, reflected)
	}
	return replacers
}

// withhold says why a request goes on with only the placeholder.
func (g *Gateway) withhold(c *Credential, target policy.Target, hint string) {
	g.Blocked(&Refusal{Category: "secret", What: "the credential " + c.Name + ", for " + target.String(), Hint: hint})
}

// swap takes a value that is the placeholder, or a scheme and that, or Basic with that as the user or the password.
func (c *Credential) swap(value string) (swapped string, isBasic bool) {
	words := strings.Fields(value)
	if len(words) == 0 || len(words) > 2 {
		return value, false
	} else if c.isPlaceholder(words[len(words)-1]) {
		words[len(words)-1] = c.Real
		return strings.Join(words, " "), false
	}
	pair, _ := base64.StdEncoding.DecodeString(words[len(words)-1])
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

// newReflected returns nil if no credential goes in HTTP.
func (g *Gateway) newReflected() (replacer *secret.Replacer) {
	for _, c := range g.Credentials {
		if c.Database == nil {
			if replacer == nil {
				replacer = new(secret.Replacer)
			}
			replacer.Swap(c.Real, c.Placeholder)
			replacer.Exactly(strings.ToLower(c.Real), c.Placeholder) // as in the name of a header
		}
	}
	return replacer
}
