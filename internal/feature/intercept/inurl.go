package intercept

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// isInURL is true only for a key that the user's own settings have in a server's URL.
func (c *Credential) isInURL(address *url.URL) bool {
	return c.Key != nil && c.Key.InURL && strings.Contains(address.RequestURI(), c.Placeholder)
}

// putInURL replaces the first placeholder in a request's path or query.
func (c *Credential) putInURL(r *http.Request) error {
	if !c.isInURL(r.URL) {
		return nil
	}
	swapped, err := url.ParseRequestURI(strings.Replace(r.URL.RequestURI(), c.Placeholder, c.Real, 1))
	if err != nil {
		return errors.New("its value does not fit in a URL; mend it in your settings") // err would quote the value
	}
	address := *r.URL
	address.Path, address.RawPath, address.RawQuery = swapped.Path, swapped.RawPath, swapped.RawQuery
	r.URL = &address
	return nil
}
