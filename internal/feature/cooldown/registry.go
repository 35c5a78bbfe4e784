package cooldown

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

type registry struct {
	policy.Registry
	// files is set for a server that only hosts files. It is the index that lists them.
	files *policy.Registry
}

// mayPublishAt reports whether a write to a path may publish a package. It covers the registry's sibling paths too, as
// a mirror often reads from a group of registries, and writes to one of them.
func (r registry) mayPublishAt(name string) bool {
	above := path.Dir(strings.TrimSuffix(r.Root(), "/")) + "/"
	return isUnder(name, r.Root()) || (above != "//" && isUnder(name, above)) ||
		strings.Contains(strings.ToLower(name), "/packages/")
}

// mayHaveFileAt reports whether a request may be for one of the registry's files. PyPI also finds a file by its hash,
// whatever name follows.
func (r registry) mayHaveFileAt(x *exchange) bool {
	return protocolOf(r.Kind).isFile(x.request.URL) ||
		(r.Kind == policy.PyPI && (isUnder(x.path, r.Root()+"packages/") || isUnder(x.path, r.Root()+"+f/")))
}

func isUnder(name, prefix string) bool {
	return strings.HasPrefix(strings.ToLower(name)+"/", strings.ToLower(prefix))
}

// registriesOn returns the registries that a server hosts.
func (f *Filter) registriesOn(target policy.Target) []registry {
	r, isPublic := publicRegistry(target)
	all := []registry{r}
	if !isPublic {
		all = slices.DeleteFunc(slices.Clone(f.mirrors()), func(r registry) bool { return !r.Serves(target) })
	}
	// Nothing is published to a Go proxy, so with every module exempt it need not be intercepted.
	isNotGo := func(r registry) bool { return r.Kind != policy.Go }
	if exempts(f.policy, policy.Go, "") && !slices.ContainsFunc(all, isNotGo) {
		return nil
	}
	return all
}

// publicRegistry recognises the public registries' servers, on any port, however they came to be allowed.
func publicRegistry(target policy.Target) (r registry, found bool) {
	at := func(kind, host, path string) policy.Registry {
		address := &url.URL{Scheme: "https", Host: host, Path: path}
		return policy.Registry{Kind: kind, Target: policy.Target{Name: host, Port: 443}, URL: address}
	}
	own := func(kind, path string) (registry, bool) { return registry{Registry: at(kind, target.Name, path)}, true }
	filesOf := func(index policy.Registry) (registry, bool) {
		return registry{at(index.Kind, target.Name, "/"), &index}, true
	}
	first, domain, _ := strings.Cut(target.Name, ".")
	switch target.Name {
	case "pypi.org", "test.pypi.org":
		return own(policy.PyPI, "/simple/")
	case "files.pythonhosted.org", "upload.pypi.org", "www.pypi.org", "pypi.python.org":
		return filesOf(at(policy.PyPI, "pypi.org", "/simple/"))
	case "test-files.pythonhosted.org":
		return filesOf(at(policy.PyPI, "test.pypi.org", "/simple/"))
	case "index.crates.io":
		return own(policy.Crates, "/")
	case "static.crates.io", "crates.io", "www.crates.io":
		return filesOf(at(policy.Crates, "index.crates.io", "/"))
	case "registry.yarnpkg.com":
		return own(policy.NPM, "/")
	case "rubygems.org":
		return own(policy.Gems, "/")
	}
	// These domains have several names for one registry, beside their web sites.
	kind := map[string]string{
		"npmjs.org": policy.NPM, "npmjs.com": policy.NPM, "golang.org": policy.Go, "rubygems.org": policy.Gems,
	}[domain]
	isSite := slices.Contains([]string{"docs", "blog", "status", "guides"}, first) ||
		(kind == policy.NPM && (first == "www" || first == "api"))
	if kind == "" || isSite {
		return r, false
	}
	if kind == policy.Go && first == "sum" {
		// If it were not intercepted, a Host header could ask it for the proxy's files.
		return filesOf(at(kind, target.Name, "/"))
	}
	return own(kind, "/")
}

// indexes returns the registries that may list a file on this server: the request's own first, then the others of its
// kind.
func (x *exchange) indexes() []registry {
	if x.files != nil {
		return []registry{{Registry: *x.files}}
	}
	all := []registry{x.registry}
	if _, isPublic := publicRegistry(x.target); !isPublic {
		for _, r := range x.mirrors() {
			if r.Kind == x.Kind && r.URL != x.URL {
				all = append(all, r)
			}
		}
	}
	return all
}

// address returns the URL for an escaped path, which may be relative to the registry's URL.
func (x *exchange) address(r registry, escaped string) *url.URL {
	base := *r.URL
	if r.Serves(x.target) || r.Name == x.target.Name && r.URL == x.URL {
		base.Scheme, base.Host = x.request.URL.Scheme, x.request.URL.Host
	}
	if !strings.HasPrefix(escaped, "/") {
		escaped = base.EscapedPath() + escaped
	}
	base.Path, _ = url.PathUnescape(escaped)
	base.RawPath = escaped
	return &base
}

func targetOf(address *url.URL) (policy.Target, error) {
	return policy.ParseAuthority(address.Host, map[string]uint16{"http": 80, "https": 443}[address.Scheme])
}

// isName is true for text of letters, digits and the characters in others, unless it is only dots.
func isName(text, others string) bool {
	return strings.Trim(text, ".") != "" && len(text) <= 255 && !strings.ContainsFunc(text, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune(others, c)
	})
}

type nameVersion struct{ name, version string }

// readings returns each way to read NAME-VERSION, the longest name first.
func readings(text string) (pairs []nameVersion) {
	const maxReadings = 4
	for i := len(text) - 2; i > 0 && len(pairs) < maxReadings; i-- {
		if text[i] == '-' && text[i+1] >= '0' && text[i+1] <= '9' {
			pairs = append(pairs, nameVersion{text[:i], text[i+1:]})
		}
	}
	return pairs
}
