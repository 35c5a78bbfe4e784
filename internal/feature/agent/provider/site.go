package provider

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// Site is one of a provider's servers.
type Site struct {
	policy.Target
	// IsPlain means that it is reached by http://.
	IsPlain bool
	// Rules are the only requests that get the key, as network.rules spells them. With none, any does.
	Rules []string
}

// IsLocal reports whether the site is a port of the user's own machine.
func (s Site) IsLocal() bool { return s.IsLocalhost() || s.Addr == netip.IPv4Unspecified() }

// parseSite never quotes the URL in an error, as it may hold a key.
func parseSite(text string) (site Site, path string, err error) {
	address, err := url.Parse(strings.TrimSpace(text))
	if err != nil || (address.Scheme != "http" && address.Scheme != "https") {
		return site, "", errors.New("does not start with http:// or https://, or is malformed")
	}
	if address.User != nil {
		return site, "", errors.New("holds a login; give that as a key or a header instead")
	}
	site.IsPlain = address.Scheme == "http"
	defaultPort := map[string]string{"http": "80", "https": "443"}[address.Scheme]
	port, err := strconv.ParseUint(cmp.Or(address.Port(), defaultPort), 10, 16)
	if err == nil {
		site.Target, err = policy.ParseTarget(address.Hostname(), uint16(port))
	}
	if err != nil || port == 0 {
		return site, "", errors.New("has no valid host and port")
	}
	return site, strings.TrimRight(address.Path, "/"), nil
}

func (p *Provider) findSites(s scope, c Choice) error {
	urls := s.first(c.URL)
	if len(urls) == 0 {
		return fmt.Errorf("%s has no URL; set %s", p.Name, describeSources(c.URL))
	}
	p.URL = urls[0]
	last := c.URL[len(c.URL)-1]
	s.names["url"], s.names["origin"] = nil, nil
	for _, text := range urls {
		site, path, err := parseSite(text)
		if err != nil {
			return fmt.Errorf("the provider's URL %w; check %s", err, cmp.Or(describeSources(c.URL), "the profile"))
		}
		p.addSite(site, "")
		origin := "https://" + site.String()
		if site.IsPlain {
			origin = "http://" + site.String()
		}
		s.names["origin"] = append(s.names["origin"], origin)
		s.names["url"] = append(s.names["url"], origin+(&url.URL{Path: path}).EscapedPath())
	}
	// The standard URL comes last, and is spelled out in the profile.
	if strings.HasPrefix(last, "https://") {
		standard, _, _ := parseSite(s.one(last))
		p.IsStandard = standard.Target == p.Sites[0].Target && !p.Sites[0].IsPlain
	}
	for _, request := range s.all(c.Requests) {
		method, address, _ := strings.Cut(request, " ")
		site, path, err := parseSite(address)
		if err != nil {
			return fmt.Errorf("a URL in the profile's requests %w", err)
		}
		// A provider's other hosts are of no use to somebody who has moved it.
		if p.IsStandard || p.hasSite(site) {
			p.addSite(site, method+" "+cmp.Or(path, "/"))
		}
	}
	return nil
}

func (p *Provider) hasSite(site Site) bool {
	return slices.ContainsFunc(p.Sites, func(other Site) bool { return other.Target == site.Target })
}

func (p *Provider) addSite(site Site, rule string) {
	if !p.hasSite(site) {
		p.Sites = append(p.Sites, site)
	}
	for i := range p.Sites {
		if p.Sites[i].Target == site.Target && rule != "" {
			p.Sites[i].Rules = appendNew(p.Sites[i].Rules, rule)
		}
	}
}
