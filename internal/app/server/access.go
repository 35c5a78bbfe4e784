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

// role is what a token may do. Each takes in those before it.
type role int

const (
	nobody role = iota
	caller
	admin
)

// request is one that has shown a token.
type request struct {
	*http.Request
	role role
}

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// local keeps out the pages of other sites, also one whose name has been pointed at loopback.
func (s *Server) local(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cache-Control": "no-store", "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		// An earlier answer on this connection may have left a deadline.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
		switch origins := r.Header.Values("Origin"); {
		case !isLoopbackName((&url.URL{Host: r.Host}).Hostname()):
			s.refuse(w, failf(http.StatusForbidden, "the Host header must be localhost or a loopback address, also on a Unix socket"))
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
	w.Header().Set("Connection", "close") // or its body would be waited for
	replyError(w, err)
}

func (s *Server) guarded(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch role := s.options.Tokens.roleOf(r.Header.Get("Authorization")); {
		case role == nobody:
			w.Header().Set("WWW-Authenticate", `Bearer realm="cordon"`)
			s.refuse(w, failf(http.StatusUnauthorized, "the token is missing or wrong; send it as Authorization: Bearer TOKEN"))
		case role < route.needs:
			s.refuse(w, failf(http.StatusForbidden, "this changes the operator's policy, which takes the admin token"))
		default:
			if err := route.serve(s, w, &request{r, role}); err != nil {
				replyError(w, err)
			}
		}
	})
}

func (t Tokens) roleOf(header string) role {
	scheme, given, _ := strings.Cut(header, " ")
	is := func(token string) bool {
		a, b := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
		return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && token != "" && strings.EqualFold(scheme, "Bearer")
	}
	if isAdmin, isCaller := is(t.Admin), is(t.Caller); isAdmin {
		return admin
	} else if isCaller {
		return caller
	}
	return nobody
}
