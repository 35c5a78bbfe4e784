package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/agent/provider"
	"github.com/cordon/cordon/internal/feature/cloud"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/requestrules"
)

// keyKinds are the starts by which some agents tell one kind of key from another, so a placeholder keeps them.
var keyKinds = []string{"sk-ant-oat", "gho_", "ghu_", "ghp_", "github_pat_"}

func placeholderLike(key string) string {
	at := slices.IndexFunc(keyKinds, func(start string) bool { return strings.HasPrefix(key, start) })
	if at < 0 {
		return credentials.NewPlaceholder()
	}
	return keyKinds[at] + credentials.NewPlaceholder()
}

// giveKey gives the agent a placeholder for a key. given has the placeholders so far, as providers may share a key.
func (l *Launch) giveKey(p provider.Provider, key provider.Key, given map[provider.Key]string) error {
	name := cmp.Or(key.Variable, "the key for "+p.Name)
	switch {
	case key.Value == "":
		return nil
	case !httpguts.ValidHeaderFieldValue(key.Value):
		return fmt.Errorf("%s is not one line of text; set it again", name)
	case provider.IsFiller(key.Value):
		if key.Variable != "" {
			l.set(policy.EnvSet, key.Variable+"="+key.Value)
		}
		if key.Spelled != "" {
			l.provider.secrets[key.Spelled] = key.Value
		}
		return nil
	}
	same := provider.Key{Value: key.Value}
	if given[same] == "" {
		given[same] = placeholderLike(key.Value)
	}
	held := config.Key{Placeholder: given[same], Real: key.Value}
	held.Name, held.Header = name, key.Header
	if key.Variable != "" {
		held.Env = []string{key.Variable}
	}
	if key.InQuery {
		held.Send = sendInQuery(held)
	}
	l.provider.secrets[key.Value] = held.Placeholder
	if key.Spelled != "" {
		l.provider.secrets[key.Spelled] = held.Placeholder
	}
	return l.addProviderKey(p, held)
}

// addProviderKey lets a key go to a provider's sites, and there only with the requests that the profile lists.
func (l *Launch) addProviderKey(p provider.Provider, key config.Key) error {
	key.Hosts, key.AllowsPlain = hostsOf(p.Sites), p.Sites[0].IsPlain
	rules := config.Setting{Key: policy.Rules.String(), Origin: "the profile of " + l.agent.Name}
	for _, site := range p.Sites {
		for _, rule := range site.Rules {
			rules.Values = append(rules.Values, site.String()+"="+rule)
		}
	}
	if len(rules.Values) > 0 {
		layer, err := l.own.Layer([]config.Setting{rules})
		if err != nil {
			return err
		}
		key.Check = limitTo(policy.Defaults().Trusted(layer), p.Sites)
	}
	l.addKey(key)
	return nil
}

// limitTo returns a check that passes what the rules do, and leaves the request with exactly the path that it judged.
func limitTo(rules *policy.Policy, sites []provider.Site) func(*http.Request, *http.Client) error {
	return func(r *http.Request, _ *http.Client) error {
		request := requestrules.NewRequest(r.Method, r.URL.EscapedPath(), r.URL.RawQuery)
		// The gateway has checked the Host header against the connection, except on the way to a host's port.
		site := sites[0]
		if !site.IsLocal() {
			target, _ := policy.ParseAuthority(r.Host, map[bool]uint16{true: 80, false: 443}[site.IsPlain])
			at := slices.IndexFunc(sites, func(site provider.Site) bool { return site.Name == target.Name })
			site = sites[max(at, 0)]
		}
		if _, isForbidden := requestrules.Forbids(rules, site.Target, request); isForbidden {
			return errors.New("it goes only to the model's API; no flag allows more")
		}
		r.URL.Path, _ = url.PathUnescape(request.Path)
		r.URL.RawPath, r.URL.RawQuery = request.Path, request.Query
		for name := range r.Header {
			if lower := strings.ToLower(name); strings.Contains(lower, "method") || strings.HasSuffix(lower, "url") {
				delete(r.Header, name) // such as X-HTTP-Method-Override and X-Original-URL
			}
		}
		return nil
	}
}

// sendInQuery replaces a placeholder that is the whole value of a parameter.
func sendInQuery(key config.Key) func(*http.Request, http.RoundTripper) (*http.Response, error) {
	return func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		parameters := strings.Split(r.URL.RawQuery, "&")
		for i, parameter := range parameters {
			if name, value, _ := strings.Cut(parameter, "="); value == key.Placeholder {
				parameters[i] = name + "=" + url.QueryEscape(key.Real)
			}
		}
		r = r.Clone(r.Context())
		r.URL.RawQuery = strings.Join(parameters, "&")
		return next.RoundTrip(r)
	}
}

// givePrintedKey has the host run the command that prints the key, at the start and every few minutes of use.
func (l *Launch) givePrintedKey(p provider.Provider) (placeholder string, err error) {
	const lifetime = 5 * time.Minute
	var printed cloud.Renewing[string]
	current := func(context.Context, *http.Client) (string, error) {
		return printed.Get(func() (string, time.Time, error) {
			out, err := l.runOnHost(p.Command.Argv)
			value := strings.TrimSpace(string(out))
			if err == nil && (value == "" || !httpguts.ValidHeaderFieldValue(value)) {
				err = errors.New("it must print one line; try it outside Cordon")
			}
			if err != nil {
				err = fmt.Errorf("cannot get the key for %s from its command: %w", p.Name, err)
			}
			return value, time.Now().Add(lifetime), err
		})
	}
	key := config.Key{Placeholder: credentials.NewPlaceholder(), Value: current}
	key.Name, key.Header = "the key for "+p.Name, p.Command.Header
	if p.Command.Variable != "" {
		key.Env = []string{p.Command.Variable}
	}
	if p.Command.Spelled != "" {
		l.provider.rewrites[p.Command.Spelled] = p.Command.Prefix + "echo " + key.Placeholder
	}
	l.checkAtStart(p, func() error {
		_, err := current(context.Background(), nil)
		return err
	})
	return key.Placeholder, l.addProviderKey(p, key)
}

// checkAtStart keeps the agent from starting with a provider that cannot work.
func (l *Launch) checkAtStart(p provider.Provider, check func() error) {
	if !p.IsOptional && !l.needsNoModel() && !l.own.Policy.On(policy.Offline) {
		l.atStart = append(l.atStart, check)
	}
}
