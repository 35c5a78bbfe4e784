package cooldown

import (
	"errors"
	"net/http"
	"sync"
)

// cache holds the releases of the listings that have been read. It needs no expiry, as a publish time never changes.
type cache struct {
	mu       sync.Mutex
	packages map[string]releases
	size     int
}

// maxCached is in bytes, roughly.
const maxCached = 16 << 20

func (c *cache) get(key string) releases {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.packages[key]
}

func (c *cache) put(key string, all releases) {
	const overhead = 100
	size := len(key) + overhead
	for version, r := range all {
		size += len(version) + len(r.url) + len(r.sha256) + overhead
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.size += size; c.packages == nil || c.size > maxCached {
		c.packages, c.size = map[string]releases{}, size
	}
	c.packages[key] = all
}

// lister reads one package's listing from a registry.
type lister func(r registry, name string) (*listing, error)

// listing is a registry's answer about one package.
type listing struct {
	releases
	source *document
	// write writes the listing with only the releases to keep.
	write func(out *output, keeps func(string) bool) error
}

func cacheKey(r registry, name string) string { return r.URL.String() + " " + name }

func (x *exchange) takeSlot() (release func(), err error) {
	select {
	case x.slots <- struct{}{}:
		return sync.OnceFunc(func() { <-x.slots }), nil
	case <-x.request.Context().Done():
		return nil, x.request.Context().Err()
	}
}

// find looks one release up.
func (x *exchange) find(list lister, r registry, name, version string) (_ release, isListed bool, err error) {
	if found := x.cache.get(cacheKey(r, name))[version]; !found.published.IsZero() {
		return found, true, nil
	}
	free, err := x.takeSlot()
	if err != nil {
		return release{}, false, err
	}
	defer free()
	l, err := list(r, name)
	if status, ok := errors.AsType[*statusError](err); ok && status.isNotFound() {
		return release{}, false, nil
	}
	if err != nil {
		return release{}, false, err
	}
	l.source.Close()
	x.cache.put(cacheKey(r, name), l.releases)
	found, isListed := l.releases[version]
	return found, isListed, nil
}

// download forwards the request for a file, if its release is old enough or exempt.
func (x *exchange) download(list lister, r registry, name, version string) (*http.Response, error) {
	if !x.isExempt(name) {
		found, isListed, err := x.find(list, r, name, version)
		if !isListed {
			return x.refuseUnlisted(name, version, err)
		}
		if err := x.judge(name, version, found); err != nil {
			return nil, err
		}
	}
	x.noteDownload(name)
	return x.forward("")
}

// refuseUnlisted refuses a file that was not found in a listing. It passes on a 401, so that the client can log in.
func (x *exchange) refuseUnlisted(name, version string, cause error) (*http.Response, error) {
	status, isStatus := errors.AsType[*statusError](cause)
	switch {
	case cause == nil:
		return nil, x.unknownAge(name, version, "the registry does not list it")
	case x.request.Context().Err() != nil:
		return nil, cause
	case isStatus && status.StatusCode == http.StatusUnauthorized:
		return status.response(x.request), nil
	case isStatus:
		return nil, x.unknownAge(name, version, status.Error())
	}
	// The cause may quote the server, and so a credential.
	return nil, x.unknownAge(name, version, "its listing cannot be read")
}

// filtered answers with a listing that has only the releases that are old enough.
func (x *exchange) filtered(list lister, name string) (*http.Response, error) {
	return x.fromListing(list, name, func(l *listing, out *output) error {
		keeps, err := x.keepOld(name, l.releases)
		if err != nil {
			return err
		}
		return l.write(out, keeps)
	})
}

// fromListing answers with what write makes of a listing. A registry's own error goes to the client as it is.
func (x *exchange) fromListing(list lister, name string, write func(*listing, *output) error) (*http.Response, error) {
	free, err := x.takeSlot()
	if err != nil {
		return nil, err
	}
	l, err := list(x.registry, name)
	if err == nil {
		defer l.source.Close()
		x.cache.put(cacheKey(x.registry, name), l.releases)
		out := newOutput(l.source.contentType, free)
		if err = write(l, out); err == nil {
			return out.response(x.request)
		}
		out.Close()
	}
	free()
	status, isStatus := errors.AsType[*statusError](err)
	if isStatus && status.StatusCode >= http.StatusBadRequest {
		return status.response(x.request), nil
	}
	if isStatus || errors.Is(err, errMalformed) || errors.Is(err, errTooLarge) {
		return nil, x.unknownAge(name, "", err.Error())
	}
	return nil, err
}

// passListing forwards a request whose answer needs no filtering, to the given escaped path.
func (x *exchange) passListing(escaped string) (*http.Response, error) {
	request := x.request.Clone(x.request.Context())
	request.URL = x.address(x.registry, escaped)
	request.Header.Del("Upgrade")
	return x.send(request, x.target)
}
