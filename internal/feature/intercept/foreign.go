package intercept

// A credential's host serves other accounts too. With the key to one of those, a command could upload the workspace
// there. So each key in a request must be the user's, or one that the host has issued during the run.

import (
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/requestrules"
	"github.com/cordon/cordon/internal/feature/secret"
)

// keyCheck follows one request to a credential's host, and its response.
type keyCheck struct {
	in     *interceptor
	target policy.Target
	// credentials are those that cover the target.
	credentials []*Credential
	// routes are the logins that do. Each is in credentials too, with no value, to keep what is issued under.
	routes   []*config.Route
	endpoint endpoint
	// hasKey means that a header holds a key that has passed.
	hasKey bool
	// sent is the text of the request, in which to look for a value that the host only echoes.
	sent strings.Builder
	// isDoubtful means that the request may have logged in as somebody else, in a way that is no reason to refuse it.
	isDoubtful bool
	// hasUnknown is such a doubt: a request for a token has a field that might be a login. It does not count if
	// isRefresh says that the request has a refresh token of the user's, as clients add fields of their own to those.
	hasUnknown, isRefresh bool
	// isClean is set once the whole request has been checked, unless it is doubtful. Only then can the response issue.
	isClean atomic.Bool
	// refusal is set if a body is cut off on its way to the server.
	refusal atomic.Pointer[gateway.BlockedError]
}

// newKeyCheck returns nil if neither a credential nor the login covers the target.
func (in *interceptor) newKeyCheck(target policy.Target) *keyCheck {
	k := &keyCheck{in: in, target: target}
	for i := range in.Credentials {
		if c := &in.Credentials[i]; c.Covers(target) {
			k.credentials = append(k.credentials, c)
		}
	}
	for _, route := range in.Login.routes() {
		if route.Covers(target) {
			k.routes = append(k.routes, route)
			k.credentials = append(k.credentials, &Credential{Credential: route.Credential})
		}
	}
	if k.credentials == nil {
		return nil
	}
	return k
}

// checkRequest refuses a request that has a foreign key. It may replace the body with one that checks itself.
func (k *keyCheck) checkRequest(r *http.Request) error {
	k.endpoint = k.endpointOf(r)
	k.noteSent(r.URL.RequestURI())
	for name, values := range r.Header {
		for _, value := range values {
			k.noteSent(value)
			if !k.passesHeader(name, value) {
				return k.refuse("the header " + name)
			}
		}
	}
	if !k.passesProtocols(strings.Join(r.Header.Values("Sec-Websocket-Protocol"), ",")) {
		return k.refuse("a WebSocket subprotocol")
	}
	if err := k.checkCookies(r.Header); err != nil {
		return err
	}
	if !k.wasIssued(asURL, signedURL(r.Method, k.target, r.URL)) {
		if err := k.checkPath(r.URL.Path); err != nil {
			return err
		}
		if err := scanForm(strings.NewReader(r.URL.RawQuery), k.checkParameter); err != nil {
			return err
		}
	}
	if k.endpoint != otherEndpoint {
		requestrules.DropOverrides(r.Header)
	}
	return k.checkBody(r)
}

func (k *keyCheck) mayIssue() bool { return !k.isDoubtful && (!k.hasUnknown || k.isRefresh) }

func (k *keyCheck) noteSent(text string) {
	if k.sent.Len() < 2*maxBuffered {
		k.sent.WriteString(text + "\n" + unescape(text) + "\n" + unescape(unescape(text)) + "\n")
	} else {
		k.isDoubtful = true
	}
}

func (k *keyCheck) refuse(place string) error {
	const maxQuoted = 60
	hint := "only the credential " + k.credentials[0].Name + " and what its hosts issue go there; " +
		"if the key is yours, pass it in with --env"
	if k.routes != nil {
		hint = "only the login that you had at the start goes there; " + k.routes[0].Advice
	}
	return k.block("somebody else's key in "+printable.Short(place, maxQuoted)+", for "+k.target.String(), hint)
}

func (k *keyCheck) block(what, hint string) error {
	block := &gateway.BlockedError{Category: categorySecret, What: what, Hint: hint}
	k.in.gateway.Blocked(block)
	k.refusal.Store(block)
	return block
}

func (k *keyCheck) wasIssued(kind keyKind, value string) bool {
	return slices.ContainsFunc(k.credentials, func(c *Credential) bool { return k.in.issued.has(c.Name, kind, value) })
}

// isOwn reports whether a key is the user's, or was issued during the run.
func (k *keyCheck) isOwn(key string) bool {
	isSame := func(own string) bool { return subtle.ConstantTimeCompare([]byte(key), []byte(own)) == 1 }
	// A placeholder opens nothing at another credential's host.
	isPlaceholder := func(c Credential) bool { return c.isPlaceholder(key) }
	return key != "" && (slices.ContainsFunc(k.in.Credentials, isPlaceholder) ||
		slices.ContainsFunc(k.credentials, func(c *Credential) bool { return isSame(c.Real) }) ||
		slices.ContainsFunc(k.in.Given, isSame) || k.wasIssued(asToken, key) ||
		slices.ContainsFunc(k.in.Login.routes(), func(route *config.Route) bool { return route.IsPlaceholder(key) }))
}

func (k *keyCheck) isForeign(key string) bool { return !slices.Contains(noKeys, key) && !k.isOwn(key) }

func (k *keyCheck) passesHeader(name, value string) bool {
	isNamed := func(c *Credential) bool { return c.Header != "" && letters(c.Header) == letters(name) }
	// The reverse proxy drops Proxy-Authorization.
	if name == "Proxy-Authorization" || (!namesKey(name) && !slices.ContainsFunc(k.credentials, isNamed)) {
		return true
	}
	scheme, key := cutScheme(value)
	if k.isOwn(value) || k.isOwn(key) {
		k.hasKey = true
		return true
	}
	login, err := base64.StdEncoding.DecodeString(key)
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return slices.Contains(noKeys, key)
	}
	user, password, _ := strings.Cut(string(login), ":")
	return k.passesLogin(user, password)
}

// cutScheme splits a value such as "Bearer KEY". Any other value is a key as a whole.
func cutScheme(value string) (scheme, key string) {
	switch words := strings.Fields(value); {
	case len(words) == 1 && isOneOf(value, []string{"bearer", "basic", "token"}) && len(letters(value)) == len(value):
		return value, ""
	case len(words) == 2 && !looksLikeKey(words[0]) && !strings.ContainsAny(words[0], ",;=_"):
		return words[0], words[1]
	}
	return "", value
}

// passesLogin judges both halves of a Basic login, as hosts differ on which of them holds the key.
func (k *keyCheck) passesLogin(user, password string) bool {
	isFiller := len(password) < secret.Shortest || password == "x-oauth-basic" || password == "api_token"
	switch {
	case k.isOwn(password) && (k.isOwn(user) || !looksLikeKey(user)):
	case k.isOwn(user) && isFiller:
	default:
		return user+password == ""
	}
	k.hasKey = true
	return true
}

// passesProtocols looks for the forms "openai-insecure-api-key.KEY" and "bearer, KEY", and for a bare key.
func (k *keyCheck) passesProtocols(list string) bool {
	isAnnounced := false
	for protocol := range strings.SplitSeq(list, ",") {
		protocol = strings.TrimSpace(protocol)
		label, rest, hasDot := strings.Cut(protocol, ".")
		for hasDot && !namesKey(label) {
			label, rest, hasDot = strings.Cut(rest, ".")
		}
		isAccount := strings.HasPrefix(protocol, "openai-organization.") ||
			strings.HasPrefix(protocol, "openai-project.")
		switch {
		case k.isOwn(protocol):
		case isAnnounced, hasDot && k.isForeign(rest), !hasDot && !isAccount && looksLikeKey(protocol):
			return false
		}
		isAnnounced = !hasDot && namesKey(label) && !k.isOwn(protocol)
	}
	return true
}

// checkCookies keeps only the cookies that the host has set. Any other could be a login, but scripts set harmless ones
// too, so only a telling name refuses the request.
func (k *keyCheck) checkCookies(header http.Header) error {
	var kept []string
	for cookie := range strings.SplitSeq(strings.Join(header.Values("Cookie"), ";"), ";") {
		cookie = strings.TrimSpace(cookie)
		name, value, _ := strings.Cut(cookie, "=")
		value = strings.Trim(value, `"`)
		if k.wasIssued(asCookie, name+"="+value) || (k.isOwn(value) && !strings.ContainsAny(name, ", ")) {
			kept = append(kept, cookie)
		} else if namesSession(name) && value != "" {
			return k.refuse("the cookie " + name)
		}
	}
	header.Del("Cookie")
	if kept != nil {
		header.Set("Cookie", strings.Join(kept, "; "))
	}
	return nil
}

func (k *keyCheck) checkParameter(f field) error {
	if k.isForeignField(f, true) {
		return k.refuse("the parameter " + f.name)
	}
	return nil
}

func (k *keyCheck) checkField(f field) error {
	if k.endpoint == tokenEndpoint {
		k.noteSent(f.value)
	}
	if k.isForeignField(f, k.isLoginField(f)) {
		return k.refuse("the body's field " + f.name)
	}
	return nil
}

// isLoginField reports whether the host may take a key in a body's field for the caller's own. Beside the user's key,
// a deeper one is content, such as a model's call of a tool.
func (k *keyCheck) isLoginField(f field) bool {
	if k.hasKey {
		return f.parent == "" && isOneOf(f.name, loginFields)
	}
	return f.parent == "" || isOneOf(f.parent, envelopes)
}

// isForeignField judges a parameter or a body's field. isLogin says that the host would take a key there for the
// caller's own. Anywhere else, a foreign key only makes the request doubtful.
func (k *keyCheck) isForeignField(f field, isLogin bool) bool {
	isNamed := func(c *Credential) bool { return c.Header != "" && letters(c.Header) == letters(f.name) }
	// A short "key" names a thing, as in ?key=PROJ-1.
	const shortestKey = 12
	isThing := letters(f.name) == "key" && len(f.value) < shortestKey
	isKey := (namesKey(f.name) && !isThing) || slices.ContainsFunc(k.credentials, isNamed)
	switch _, key := cutScheme(f.value); {
	case !isKey && !isOneOf(f.name, grantFields):
		isUnknown := k.endpoint == tokenEndpoint && !k.hasKey && !isOneOf(f.name, openFields) && f.value != ""
		k.hasUnknown = k.hasUnknown || isUnknown
		k.isDoubtful = k.isDoubtful || f.name == "_method"
		return false
	case !k.isForeign(key):
		k.isRefresh = k.isRefresh || (f.parent == "" && letters(f.name) == "refreshtoken" && k.isOwn(key))
		return false
	}
	k.isDoubtful = true
	return k.endpoint == tokenEndpoint || (isKey && isLogin)
}
