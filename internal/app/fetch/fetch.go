// Package fetch makes HTTP GET requests under a network policy, for `cordon fetch` and for OpenCode's plugin.
package fetch

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/presets"
)

// ParseURL accepts only an HTTP or HTTPS address.
func ParseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || (address.Scheme != "http" && address.Scheme != "https") || address.Host == "" {
		return nil, errors.New("that is not a URL to fetch; write it like https://example.com/path")
	}
	return address, nil
}

// Policy loads a policy and its warnings. Both need the presets expanded, which may run a tool, so it does that once.
func Policy(request settings.Request) (policy *cordon.Policy, warnings []string, err error) {
	loaded, err := request.Policy()
	if err != nil {
		return nil, nil, err
	}
	expanded := presets.Expand(config.Unwrap(loaded))
	return config.Wrap[cordon.Policy](expanded), expanded.Policy.Warnings(), nil
}

// Client returns a client that follows up to ten redirects. The transport judges each of them.
func Client(transport *cordon.Transport) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(_ *http.Request, earlier []*http.Request) error {
		if len(earlier) > 10 {
			return errors.New("stopped after 10 redirects")
		}
		return nil
	}}
}
