// Package cooldown keeps young releases from package managers. It takes them out of a registry's
// listings, and refuses their files. On a registry's paths, what it does not understand is refused too.
package cooldown

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/presets"
)

// Filter serves one gateway. A nil one covers nothing.
type Filter struct {
	policy  *policy.Policy
	now     func() time.Time
	mirrors func() []registry
	// slots bounds the listings that are in hand at once.
	slots  chan struct{}
	known  cache
	hidden hiddenLog
}

const maxListings = 64

// New returns nil if the policy has no cooldown. It calls mirrors at the first connection, as that may run a tool.
func New(p *policy.Policy, mirrors func() []policy.Registry) *Filter {
	if p.Window() == 0 {
		return nil
	}
	return &Filter{policy: p, now: time.Now, slots: make(chan struct{}, maxListings), mirrors: sync.OnceValue(func() (all []registry) {
		for _, given := range slices.Concat(p.Registries(), mirrors()) {
			if !slices.ContainsFunc(all, func(r registry) bool { return r.URL.String() == given.URL.String() }) {
				all = append(all, registry{Registry: given})
			}
		}
		return all
	})}
}

// ForConfig is New for the policy of c, with the mirrors that the host's package managers are set to use.
func ForConfig(c *config.Config) *Filter {
	return New(c.Policy, func() []policy.Registry { return presets.Mirrors(c) })
}

// Covers reports whether a target is a registry's server.
func (g *Filter) Covers(target policy.Target) bool { return g != nil && len(g.on(target)) > 0 }

// Send makes one request, and follows no redirect.
type Send func(*http.Request, policy.Target) (*http.Response, error)

// exchange is one request of a client's.
type exchange struct {
	*Filter
	registry
	request *http.Request
	target  policy.Target
	send    Send
	// path is unescaped and clean. Only what is built from it is sent, so that the server cannot read a request another way.
	path string
}

// kind is one protocol.
type kind struct {
	// serve answers a read of a path under a registry's URL. It is given the rest of that.
	serve func(x *exchange, rest string) (*http.Response, error)
	// marks are in the paths of its files, wherever on a server those are.
	marks []string
	// file answers a read of such a path. If it is nil, files are only under the registry's URL.
	file func(x *exchange) (*http.Response, error)
}

func kindOf(name string) kind {
	switch name {
	case policy.NPM:
		return kind{serve: (*exchange).npm, marks: []string{".tgz"}}
	case policy.PyPI:
		return kind{serve: (*exchange).pypi, marks: []string{".whl", ".tar", ".tgz", ".zip", ".egg"}, file: (*exchange).pypiFile}
	case policy.Go:
		return kind{serve: (*exchange).golang, marks: []string{"/@v/"}}
	case policy.Crates:
		return kind{serve: (*exchange).crates, marks: []string{".crate", "/download"}, file: (*exchange).crateFile}
	}
	return kind{serve: (*exchange).gems, marks: []string{".gem"}}
}

func (k kind) isFile(address *url.URL) bool {
	query, _ := url.QueryUnescape(address.RawQuery)
	text := strings.ToLower(address.Path + "?" + query)
	return slices.ContainsFunc(k.marks, func(mark string) bool { return strings.Contains(text, mark) })
}

// RoundTrip answers a request to a target that is covered. What it refuses, it does with a *HeldError.
func (g *Filter) RoundTrip(request *http.Request, target policy.Target, send Send) (response *http.Response, err error) {
	x := &exchange{Filter: g, request: request, target: target, send: send, path: path.Clean("/" + request.URL.Path)}
	if strings.HasSuffix(request.URL.Path, "/") && x.path != "/" {
		x.path += "/"
	}
	if response, err = x.route(g.on(target)); err != nil && request.Body != nil {
		_ = request.Body.Close()
	}
	return response, err
}

func (x *exchange) route(registries []registry) (*http.Response, error) {
	// Servers differ on what these mean.
	if strings.ContainsFunc(x.path, func(c rune) bool { return c < ' ' || c > '~' || strings.ContainsRune(`%;\?#`, c) }) {
		return nil, x.unknownPath()
	}
	slices.SortStableFunc(registries, func(a, b registry) int { return len(b.URL.Path) - len(a.URL.Path) })
	owner := slices.IndexFunc(registries, func(r registry) bool { return r.files == nil && isUnder(x.path, r.URL.Path) })
	if owner >= 0 {
		x.registry = registries[owner]
	}
	if method := x.request.Method; method != http.MethodGet && method != http.MethodHead && method != "" {
		if x.Kind == policy.NPM && x.isAudit() {
			return x.forward("")
		} else if slices.ContainsFunc(registries, func(r registry) bool { return r.mayPublishAt(x.path) }) {
			return nil, x.publishing()
		}
	} else if response, isServed, err := x.read(registries); isServed {
		return response, err
	}
	if (x.path != x.request.URL.Path && x.request.URL.Path != "") || slices.ContainsFunc(registries, func(r registry) bool { return r.mayHaveFileAt(x) }) {
		return nil, x.unknownPath()
	}
	return x.send(x.request, x.target) // the server has other uses too
}

func (x *exchange) read(registries []registry) (response *http.Response, isServed bool, err error) {
	// A registry at the top of a server does not own the files of the others there.
	if x.URL == nil || x.URL.Path == "/" {
		for _, r := range registries {
			if k := kindOf(r.Kind); k.file != nil && r.Kind != x.Kind && r.mayHaveFileAt(x) && (x.URL == nil || !kindOf(x.Kind).isFile(x.request.URL)) {
				x.registry = r
				response, err = k.file(x)
				return response, true, err
			}
		}
	}
	if x.URL == nil {
		return nil, false, nil
	}
	rest, isSpelledSo := strings.CutPrefix(x.path, x.URL.Path)
	switch {
	case !isSpelledSo && x.path+"/" != x.URL.Path:
		err = x.unknownPath()
	case !isSpelledSo || rest == "":
		response, err = x.forward("")
	default:
		response, err = kindOf(x.Kind).serve(x, rest)
	}
	return response, true, err
}

// forward sends the request on, with the path that was judged.
func (x *exchange) forward(query string) (*http.Response, error) {
	request := x.request.Clone(x.request.Context())
	request.URL.Path, request.URL.RawPath, request.URL.RawQuery = x.path, "", query
	if x.URL != nil && strings.HasPrefix(x.path, x.URL.Path) {
		request.URL.RawPath = x.URL.EscapedPath() + escape(x.path[len(x.URL.Path):])
	}
	if request.Header.Del("Upgrade"); request.Method != http.MethodPost && request.Body != nil {
		defer request.Body.Close()
		request.Body, request.ContentLength, request.TransferEncoding = nil, 0, nil
	}
	return x.send(request, x.target)
}

// escape leaves "!", which Go's proxies are sent as it is.
func escape(plain string) string {
	return strings.ReplaceAll((&url.URL{Path: plain}).EscapedPath(), "%21", "!")
}
