// Package cooldown keeps package managers from installing releases that are younger than the policy's window. It
// removes such releases from a registry's listings, and refuses to download their files. Any request to a registry's
// paths that it does not understand is refused too.
//
// Start with Filter.RoundTrip in filter.go, and then read verdict.go and lookup.go. Each kind of registry has its own
// files: npm.go, pypi.go, golang.go, crates.go and gems.go.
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

// Filter applies the cooldown for one gateway. A nil Filter covers nothing.
type Filter struct {
	policy  *policy.Policy
	now     func() time.Time
	mirrors func() []registry
	// slots limits how many listings are held at once.
	slots  chan struct{}
	cache  cache
	hidden hiddenLog
}

const maxListings = 64

// New returns nil if the policy has no cooldown. It puts off calling mirrors until the first connection, as that may
// run a tool.
func New(p *policy.Policy, mirrors func() []policy.Registry) *Filter {
	if p.CooldownWindow() == 0 {
		return nil
	}
	f := &Filter{policy: p, now: time.Now, slots: make(chan struct{}, maxListings)}
	f.mirrors = sync.OnceValue(func() (all []registry) {
		for _, given := range slices.Concat(p.Registries(), mirrors()) {
			if !slices.ContainsFunc(all, func(r registry) bool { return r.URL.String() == given.URL.String() }) {
				all = append(all, registry{Registry: given})
			}
		}
		return all
	})
	return f
}

// ForConfig is New for the policy of c, with the mirrors that the host's package managers are set to use.
func ForConfig(c *config.Config) *Filter {
	return New(c.Policy, func() []policy.Registry { return presets.Mirrors(c) })
}

// Covers reports whether a target is a registry's server.
func (f *Filter) Covers(target policy.Target) bool {
	return f != nil && len(f.registriesOn(target)) > 0
}

// Send makes one request, and follows no redirect.
type Send func(*http.Request, policy.Target) (*http.Response, error)

// exchange is the handling of one request from a client.
type exchange struct {
	*Filter
	registry
	request *http.Request
	target  policy.Target
	send    Send
	// path is unescaped and clean. Requests are rebuilt from it, so that the server cannot read a path differently than
	// it was judged.
	path string
}

// protocol is how one kind of registry is served.
type protocol struct {
	// serve answers a read under a registry's URL. rest is the path after that URL.
	serve func(x *exchange, rest string) (*http.Response, error)
	// fileMarks are the texts by which a path is taken for a package's file, wherever on the server it is.
	fileMarks []string
	// serveFile answers a read of a file outside the registry's URL. It is nil if the protocol has no such files.
	serveFile func(x *exchange) (*http.Response, error)
}

func protocolOf(kind string) protocol {
	switch kind {
	case policy.NPM:
		return protocol{serve: (*exchange).npm, fileMarks: []string{".tgz"}}
	case policy.PyPI:
		marks := []string{".whl", ".tar", ".tgz", ".zip", ".egg"}
		return protocol{serve: (*exchange).pypi, fileMarks: marks, serveFile: (*exchange).pypiFile}
	case policy.Go:
		return protocol{serve: (*exchange).golang, fileMarks: []string{"/@v/"}}
	case policy.Crates:
		marks := []string{".crate", "/download"}
		return protocol{serve: (*exchange).crates, fileMarks: marks, serveFile: (*exchange).crateFile}
	}
	return protocol{serve: (*exchange).gems, fileMarks: []string{".gem"}}
}

func (p protocol) isFile(address *url.URL) bool {
	query, _ := url.QueryUnescape(address.RawQuery)
	text := strings.ToLower(address.Path + "?" + query)
	return slices.ContainsFunc(p.fileMarks, func(mark string) bool { return strings.Contains(text, mark) })
}

// RoundTrip answers a request to a target that the filter covers. If it refuses, the error is a *HeldError.
func (f *Filter) RoundTrip(request *http.Request, target policy.Target, send Send) (*http.Response, error) {
	x := &exchange{Filter: f, request: request, target: target, send: send, path: path.Clean("/" + request.URL.Path)}
	if strings.HasSuffix(request.URL.Path, "/") && x.path != "/" {
		x.path += "/"
	}
	response, err := x.route(f.registriesOn(target))
	if err != nil && request.Body != nil {
		_ = request.Body.Close()
	}
	return response, err
}

func (x *exchange) route(registries []registry) (*http.Response, error) {
	// Servers differ on what these characters mean in a path.
	isAmbiguous := func(c rune) bool { return c < ' ' || c > '~' || strings.ContainsRune(`%;\?#`, c) }
	if strings.ContainsFunc(x.path, isAmbiguous) {
		return nil, x.unknownPath()
	}
	slices.SortStableFunc(registries, func(a, b registry) int { return len(b.URL.Path) - len(a.URL.Path) })
	ownsPath := func(r registry) bool { return r.files == nil && isUnder(x.path, r.URL.Path) }
	owner := slices.IndexFunc(registries, ownsPath)
	if owner >= 0 {
		x.registry = registries[owner]
	}
	if method := x.request.Method; method != http.MethodGet && method != http.MethodHead && method != "" {
		if x.Kind == policy.NPM && x.isAudit() {
			return x.forward("")
		}
		if slices.ContainsFunc(registries, func(r registry) bool { return r.mayPublishAt(x.path) }) {
			return nil, x.publishing()
		}
	} else if response, isServed, err := x.read(registries); isServed {
		return response, err
	}
	wasUnclean := x.path != x.request.URL.Path && x.request.URL.Path != ""
	if wasUnclean || slices.ContainsFunc(registries, func(r registry) bool { return r.mayHaveFileAt(x) }) {
		return nil, x.unknownPath()
	}
	return x.send(x.request, x.target) // the server has other uses too
}

// read answers a GET or HEAD. isServed is false if the path belongs to none of the registries.
func (x *exchange) read(registries []registry) (response *http.Response, isServed bool, err error) {
	// A registry at the top of a server does not own the files of the server's other registries.
	if x.URL == nil || x.URL.Path == "/" {
		for _, r := range registries {
			serveFile := protocolOf(r.Kind).serveFile
			isOwnFile := x.URL != nil && protocolOf(x.Kind).isFile(x.request.URL)
			if serveFile != nil && r.Kind != x.Kind && r.mayHaveFileAt(x) && !isOwnFile {
				x.registry = r
				response, err = serveFile(x)
				return response, true, err
			}
		}
	}
	if x.URL == nil {
		return nil, false, nil
	}
	rest, hasExactPrefix := strings.CutPrefix(x.path, x.URL.Path)
	switch {
	case !hasExactPrefix && x.path+"/" != x.URL.Path:
		err = x.unknownPath()
	case !hasExactPrefix || rest == "":
		response, err = x.forward("")
	default:
		response, err = protocolOf(x.Kind).serve(x, rest)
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
	request.Header.Del("Upgrade")
	if request.Method != http.MethodPost && request.Body != nil {
		defer request.Body.Close()
		request.Body, request.ContentLength, request.TransferEncoding = nil, 0, nil
	}
	return x.send(request, x.target)
}

// escape escapes a path, except for "!", which Go's module proxies expect unescaped.
func escape(plain string) string {
	return strings.ReplaceAll((&url.URL{Path: plain}).EscapedPath(), "%21", "!")
}
