package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// role is what a token may do. Each role includes the ones before it.
type role int

const (
	nobody role = iota
	caller
	admin
)

// request is an HTTP request that has shown a token.
type request struct {
	*http.Request
	role role
}

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// sameOriginOnly keeps out the web pages of other sites, even a site whose name has been pointed at loopback.
func (s *Server) sameOriginOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy":      contentPolicy,
			"X-Content-Type-Options":       "nosniff",
			"Referrer-Policy":              "same-origin",
			"Cache-Control":                "no-store",
			"Cross-Origin-Opener-Policy":   "same-origin",
			"Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		// An earlier answer on this connection may have left a deadline.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
		switch origins := r.Header.Values("Origin"); {
		case !isLoopbackName((&url.URL{Host: r.Host}).Hostname()):
			s.refuse(w, failf(http.StatusForbidden,
				"the Host header must be localhost or a loopback address, also on a Unix socket"))
		case len(origins) > 1 || (len(origins) == 1 && origins[0] != "http://"+r.Host):
			s.refuse(w, failf(http.StatusForbidden, "pages from other origins may not call this server"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func isLoopbackName(name string) bool {
	addr, _ := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || addr.IsLoopback()
}

func (s *Server) refuse(w http.ResponseWriter, err error) {
	s.metrics.refused.Add(1)
	w.Header().Set("Connection", "close") // otherwise the server would wait for the request's body
	replyError(w, err)
}

// authorized serves a route only to a token that has the role for it.
func (s *Server) authorized(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch role := s.options.Tokens.roleOf(r.Header.Get("Authorization")); {
		case role == nobody:
			w.Header().Set("WWW-Authenticate", `Bearer realm="cordon"`)
			s.refuse(w, failf(http.StatusUnauthorized,
				"the token is missing or wrong; send it as Authorization: Bearer TOKEN"))
		case role < route.needs:
			s.refuse(w, failf(http.StatusForbidden, "this changes the operator's policy, which takes the admin token"))
		default:
			if err := route.serve(s, w, &request{r, role}); err != nil {
				replyError(w, err)
			}
		}
	})
}

// roleOf compares the header with both tokens in constant time.
func (t Tokens) roleOf(header string) role {
	scheme, given, _ := strings.Cut(header, " ")
	is := func(token string) bool {
		a := sha256.Sum256([]byte(strings.TrimSpace(given)))
		b := sha256.Sum256([]byte(token))
		return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && token != "" && strings.EqualFold(scheme, "Bearer")
	}
	isAdmin := is(t.Admin)
	isCaller := is(t.Caller)
	switch {
	case isAdmin:
		return admin
	case isCaller:
		return caller
	}
	return nobody
}
