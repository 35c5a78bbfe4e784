package intercept

// A host returns much that a stranger wrote, such as a gist or a model's answer, and a foreign key could be in that.
// So a key counts as issued only in the few places where a protocol has the host make one, only in answer to a request
// with no doubtful key, and only if the request did not hold it.

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// endpoint says what the body of a response may issue.
type endpoint uint8

const (
	otherEndpoint endpoint = iota
	// tokenEndpoint issues tokens, as in OAuth and at a Docker registry.
	tokenEndpoint
	// batchEndpoint is Git LFS's, which issues URLs and the headers to send to them.
	batchEndpoint
	// contentsEndpoint is GitHub's, which issues a download_url.
	contentsEndpoint
)

var (
	// tokenPaths are the only ones that a GET counts for, as a longer path may lead to a stored file.
	tokenPaths = strings.Fields(`/token /auth /v1/token /v2/token /v2/auth /jwt/auth /auth/token /oauth/token
		/oauth2/token /service/token /copilot_internal/v2/token`)
	// tokenEndings end the path of a POST for a token.
	tokenEndings = strings.Fields(`token tokens /auth /login /signin /sign_in /session /auth/keys /client_secrets
		/realtime/sessions /realtime/transcription_sessions`)
)

func (k *keyCheck) endpointOf(r *http.Request) endpoint {
	name := strings.TrimSuffix(r.URL.EscapedPath(), "/")
	endsWith := func(ending string) bool { return strings.HasSuffix(name, ending) }
	isPost := r.Method == http.MethodPost
	switch {
	case name != path.Clean(name) || strings.Contains(name, ";"): // servers differ on where that leads
	case slices.Contains(tokenPaths, name), k.wasIssued(asRealm, k.target.String()+name),
		isPost && slices.ContainsFunc(tokenEndings, endsWith):
		return tokenEndpoint
	case isPost && endsWith("/objects/batch"):
		return batchEndpoint
	case r.Method == http.MethodGet && strings.Contains(name, "/repos/") && strings.Contains(name, "/contents"):
		return contentsEndpoint
	}
	return otherEndpoint
}

// signedURL is how a URL with a key in its query is remembered. The key is good for that one request and no other.
func signedURL(method string, target policy.Target, address *url.URL) string {
	if method == http.MethodHead {
		method = http.MethodGet
	}
	return method + " " + target.String() + address.RequestURI()
}

// learn remembers what a response issues, before the client can have it.
func (k *keyCheck) learn(response *http.Response) {
	if response.TLS == nil || !k.isClean.Load() {
		return
	}
	request := response.Request
	for _, cookie := range response.Cookies() {
		// A short value, such as "no", may be in the request by chance.
		if !namesSession(cookie.Name) && !looksLikeKey(cookie.Value) || !k.isEcho(cookie.Value) {
			k.remember(asCookie, cookie.Name+"="+cookie.Value)
		}
	}
	switch response.StatusCode {
	case http.StatusUnauthorized:
		_, realm, _ := strings.Cut(response.Header.Get("Www-Authenticate"), `Bearer realm="`)
		realm, _, _ = strings.Cut(realm, `"`)
		if address, target, ok := resolveURL(request.URL, realm); ok && strings.HasPrefix(realm, "https://") {
			k.remember(asRealm, target.String()+strings.TrimSuffix(address.EscapedPath(), "/"))
		}
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther:
		k.learnURL(http.MethodGet, request.URL, response.Header.Get("Location"))
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		k.learnURL(request.Method, request.URL, response.Header.Get("Location"))
	case http.StatusOK, http.StatusCreated:
		k.learnFromBody(response)
	}
}

func (k *keyCheck) learnFromBody(response *http.Response) {
	const maxRead = 1 << 20
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	wanted := "application/json"
	if k.endpoint == batchEndpoint {
		wanted = "application/vnd.git-lfs+json"
	}
	if k.endpoint == otherEndpoint || kind != wanted || response.Header.Get("Content-Disposition") != "" {
		return
	}
	var start bytes.Buffer
	_, err := start.ReadFrom(io.LimitReader(response.Body, maxRead))
	data := start.Bytes()
	var rest io.Reader = response.Body
	if err != nil {
		rest = &lazyReader{err: err}
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&start, rest), response.Body}
	_ = scanJSON(bytes.NewReader(data), func(f field) error {
		k.learnField(f, response.Request.URL)
		return nil
	})
}

// actionMethods has the method of each action in Git LFS's basic transfer.
var actionMethods = map[string]string{"download": http.MethodGet, "upload": http.MethodPut, "verify": http.MethodPost}

func (k *keyCheck) learnField(f field, base *url.URL) {
	// OpenAI calls a client secret "value".
	isToken := (f.parent == "" || f.parent == "client_secret") && (namesKey(f.name) || f.name == "value")
	switch {
	case k.endpoint == tokenEndpoint && isToken, k.endpoint == batchEndpoint && f.parent == "header":
		if _, key := cutScheme(f.value); !k.isEcho(key) {
			k.remember(asToken, key)
		}
	case k.endpoint == batchEndpoint && f.name == "href" && actionMethods[f.parent] != "":
		k.learnURL(actionMethods[f.parent], base, f.value)
	case k.endpoint == contentsEndpoint && f.name == "download_url":
		k.learnURL(http.MethodGet, base, f.value)
	}
}

func (k *keyCheck) learnURL(method string, base *url.URL, text string) {
	address, target, ok := resolveURL(base, text)
	if !ok {
		return
	}
	hasKey, hasEcho := false, false
	_ = scanForm(strings.NewReader(address.RawQuery), func(f field) error {
		if namesKey(f.name) && k.isForeign(f.value) {
			hasKey = true
			hasEcho = hasEcho || k.isEcho(f.value)
		}
		return nil
	})
	if hasKey && !hasEcho {
		k.remember(asURL, signedURL(method, target, address))
	}
}

func resolveURL(base *url.URL, text string) (address *url.URL, target policy.Target, ok bool) {
	address, err := base.Parse(text)
	if err != nil || address.Scheme != "https" {
		return nil, target, false
	}
	target, err = policy.ParseAuthority(address.Host, 443)
	return address, target, err == nil
}

func (k *keyCheck) isEcho(value string) bool { return strings.Contains(k.sent.String(), value) }

// remember makes a key good for all hosts of the credential, as a registry and its token service may be two.
func (k *keyCheck) remember(kind keyKind, value string) {
	for _, c := range k.credentials {
		k.in.issued.add(c.Name, kind, value)
	}
}
