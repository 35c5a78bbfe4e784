package intercept

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/requestrules"
	"github.com/cordon/cordon/internal/feature/secret"
)

// maxReplaying is the most bytes that a run's requests may keep at once. A request that does not fit is sent only once.
const maxReplaying = 64 << 20

// routes accepts a nil Login.
func (l *Login) routes() (routes []*config.Route) {
	if l == nil {
		return nil
	}
	for i := range l.Routes {
		routes = append(routes, &l.Routes[i])
	}
	return routes
}

// loginTransport puts a login's real token into the requests of one connection.
type loginTransport struct {
	in      *interceptor
	next    http.RoundTripper
	c       *connection
	cleaner *responseCleaner
}

// withLogins returns a transport for one request. It has cleaner take the logins' tokens out of the response.
func (in *interceptor) withLogins(next http.RoundTripper, c *connection, cleaner *responseCleaner) http.RoundTripper {
	if !in.Login.covers(c.target) {
		return next
	}
	return loginTransport{in, next, c, cleaner}
}

func (t loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	for _, route := range t.in.Login.routes() {
		if route.Covers(t.c.target) && withToken(request.Header, route, "") != nil {
			if err := t.check(request, route); err != nil {
				return nil, err
			}
			return t.sendWithRetry(request, route)
		}
	}
	return t.send(request)
}

func (t loginTransport) send(request *http.Request) (*http.Response, error) {
	if replacer := t.in.tokenReplacer(); !slices.Contains(t.cleaner.replacers, replacer) {
		t.cleaner.replacers = append(t.cleaner.replacers, replacer)
	}
	return t.next.RoundTrip(request)
}

// withToken returns a copy of a header with a token for the login's placeholder, or nil if it has no such placeholder.
func withToken(header http.Header, route *config.Route, token string) (changed http.Header) {
	for _, name := range []string{"Authorization", "X-Api-Key", route.Header} {
		for i, value := range header.Values(name) {
			scheme, key := cutScheme(value)
			if !route.IsToken(key) {
				continue
			}
			if changed == nil {
				changed = header.Clone()
			}
			changed.Values(name)[i] = strings.TrimSpace(scheme + " " + token)
		}
	}
	return changed
}

// accountWords are in the paths at which a host makes or ends a key, and accountNames are whole parts of such paths.
var (
	accountWords = strings.Fields(`revoke revocation logout signout apikey accesstoken refreshtoken clientsecret
		credential`)
	accountNames = strings.Fields(`token tokens key keys auth login signin authorize register enroll`)
)

// check refuses a request by which a command could end the login, or trade it for a token that it can keep.
func (t loginTransport) check(request *http.Request, route *config.Route) error {
	const maxQuoted = 100
	name := request.URL.EscapedPath()
	isForAccount := func(part string) bool {
		part = letters(part)
		return slices.Contains(accountNames, part) ||
			slices.ContainsFunc(accountWords, func(word string) bool { return strings.Contains(part, word) })
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(`/\;.`, r) }
	// Servers differ on where any other path leads.
	isPlain := !strings.ContainsAny(name, `%;\`) && path.Clean(name) == strings.TrimSuffix(name, "/")
	isBeneath := func(top string) bool { return strings.HasPrefix(name+"/", strings.TrimSuffix(top, "/")+"/") }
	isListed := isPlain && slices.ContainsFunc(route.Posts, isBeneath)
	isRead := request.Method == http.MethodGet || request.Method == http.MethodHead
	var hint string
	switch {
	case t.c.encryption != wire.TLS && !route.AllowsPlain:
		hint = "it goes only over TLS; use https://"
	case isPlain && slices.Contains(route.Posts, name):
	case slices.ContainsFunc(strings.FieldsFunc(unescape(unescape(name)), isSeparator), isForAccount):
		hint = "a session may not end your login or make keys with it; do that outside Cordon"
	case route.Posts != nil && !isRead && !isListed:
		hint = "it may only read there; " + route.PostsAdvice
	}
	if hint == "" && route.Check != nil {
		if err := route.Check(request); err != nil {
			hint = err.Error()
		}
	}
	if hint != "" {
		what := request.Method + " " + t.c.target.Pattern() + printable.Short(name, maxQuoted)
		return t.in.blockLogin(route.Name+", for "+what, hint)
	}
	requestrules.DropOverrides(request.Header)
	return nil
}

func (in *interceptor) blockLogin(what, hint string) error {
	block := &gateway.BlockedError{Category: categorySecret, What: what, Hint: hint}
	in.gateway.Blocked(block)
	return block
}

// sendWithRetry sends a request a second time if the host rejects the token and there is a newer one.
func (t loginTransport) sendWithRetry(request *http.Request, route *config.Route) (*http.Response, error) {
	token, err := route.Token(ownTransport{t.in}, "")
	if err != nil {
		return t.in.failedRenewal(request, route, err)
	}
	size := request.ContentLength
	defer t.in.replaying.Add(-max(0, size))
	canReplay := t.in.replaying.Add(max(0, size)) <= maxReplaying && size >= 0
	var body []byte
	if canReplay && request.Body != nil {
		// A large body is checked for somebody else's key as it is read.
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	sendWith := func(token string) (*http.Response, error) {
		out := request.WithContext(request.Context())
		out.Header = withToken(request.Header, route, token)
		if body != nil {
			out.Body = io.NopCloser(bytes.NewReader(body))
		}
		return t.send(out)
	}
	response, err := sendWith(token)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	newer, err := route.Token(ownTransport{t.in}, token)
	if err == nil && (newer == token || !canReplay) {
		return response, nil
	}
	_ = response.Body.Close()
	if err != nil {
		return t.in.failedRenewal(request, route, err)
	}
	return sendWith(newer)
}

// failedRenewal answers so that an agent gives up on a login that has ended, and tries again after any other failure.
func (in *interceptor) failedRenewal(request *http.Request, route *config.Route, err error) (*http.Response, error) {
	if errors.Is(err, config.ErrLoggedOut) {
		return nil, in.blockLogin(route.Name, err.Error()+"; "+route.Advice)
	}
	text := "cannot renew " + route.Name + ": " + printable.Line(err.Error())
	in.gateway.Warn(text)
	text = "cordon: " + text + "\n"
	return &http.Response{
		StatusCode: http.StatusBadGateway, Header: http.Header{"Content-Type": {"text/plain; charset=utf-8"}},
		Body: io.NopCloser(strings.NewReader(text)), ContentLength: int64(len(text)), Request: request,
	}, nil
}

// tokenReplacer is a replacer, and the swaps that it was made from.
type tokenReplacer struct {
	swaps    [][2]string
	replacer *secret.Replacer
}

// tokenReplacer returns what takes the logins' real tokens out of a response.
func (in *interceptor) tokenReplacer() *secret.Replacer {
	var swaps [][2]string
	for _, route := range in.Login.routes() {
		swaps = append(swaps, route.Swaps()...)
	}
	if last := in.loginValues.Load(); last != nil && slices.Equal(last.swaps, swaps) {
		return last.replacer
	}
	replacer := new(secret.Replacer)
	for _, swap := range swaps {
		replacer.Swap(swap[0], swap[1])
		replacer.Exactly(strings.ToLower(swap[0]), swap[1]) // for the name of a header, which loses its case
		// The rest of a JWT is in its placeholder, and is no secret.
		if parts := strings.Split(swap[0], "."); len(parts) == 3 && looksLikeKey(parts[2]) {
			replacer.Redact(parts[2], "cordon")
		}
	}
	in.loginValues.Store(&tokenReplacer{swaps, replacer})
	return replacer
}

// answerRefresh reports whether it has answered a request, which it does if that is the agent's own for new tokens. The
// request goes no further, and the answer has placeholders.
func (in *interceptor) answerRefresh(w http.ResponseWriter, r *http.Request, c *connection) bool {
	routes := slices.DeleteFunc(in.Login.routes(), func(route *config.Route) bool {
		_, target, ok := resolveURL(new(url.URL), route.RefreshURL)
		address, _ := url.Parse(route.RefreshURL)
		return !ok || target != c.target || address.Path != r.URL.Path
	})
	if len(routes) == 0 {
		return false
	}
	start, _ := io.ReadAll(io.LimitReader(r.Body, maxBuffered))
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	fields := map[string]string{}
	_, fields["refresh_token"] = cutScheme(r.Header.Get("Authorization"))
	_ = scanBody(bytes.NewReader(start), r.Header.Get("Content-Type"), func(f field) error {
		fields[f.name] = f.value
		return nil
	})
	for _, route := range routes {
		if !route.IsPlaceholder(fields["refresh_token"]) {
			continue
		}
		answer, err := route.Answer(ownTransport{in}, fields)
		if errors.Is(err, config.ErrLoggedOut) {
			err = in.blockLogin(route.Name, err.Error()+"; "+route.Advice)
		}
		if err != nil {
			writeError(w, err)
			return true
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(answer)
		return true
	}
	return false
}
