package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/agent/provider"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/requestrules"
	"github.com/cordon/cordon/internal/feature/secret"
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
	name := cmp.Or(key.Variable, "of "+p.Name)
	switch {
	case key.Value == "":
		return nil
	case !httpguts.ValidHeaderFieldValue(key.Value):
		return fmt.Errorf("the key %s is not one line of text; set it again", name)
	case secret.IsFiller(key.Value), key.Value == p.Name:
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
	held := config.Key{Placeholder: given[same], Real: key.Value, InURL: key.InQuery, IsWord: secret.IsWord(key.Value)}
	held.Name, held.Header = name, key.Header
	if key.Variable != "" {
		held.Env = []string{key.Variable}
		// The settings may give that variable another key, which must not take this one's place.
		if other := l.provider.getenv(key.Variable); !secret.IsWord(other) {
			l.provider.rewrites[other] = held.Placeholder
		}
	}
	l.provider.secrets[key.Value] = held.Placeholder
	if key.Spelled != "" {
		l.provider.secrets[key.Spelled] = held.Placeholder
	}
	return l.addProviderKey(p, held)
}

// addProviderKey lets a key go to a provider's sites, and there only with the requests that the profile lists.
func (l *Launch) addProviderKey(p provider.Provider, key config.Key) (err error) {
	key.Hosts, key.AllowsPlain = hostsOf(p.Sites), p.Sites[0].IsPlain
	if key.Check, err = l.checkOf(p); err == nil {
		l.addKey(key)
	}
	return err
}

// checkOf returns the check of a provider's requests, or nil if the profile lists none.
func (l *Launch) checkOf(p provider.Provider) (func(*http.Request) error, error) {
	rules := config.Setting{Key: policy.Rules.String(), Origin: "the profile of " + l.agent.Name}
	for _, site := range p.Sites {
		for _, rule := range site.Rules {
			rules.Values = append(rules.Values, site.String()+"="+rule)
		}
	}
	if len(rules.Values) == 0 {
		return nil, nil
	}
	layer, err := l.own.Layer([]config.Setting{rules})
	if err != nil {
		return nil, err
	}
	return limitTo(policy.Defaults().Trusted(layer), p.Sites), nil
}

var errNotForModel = errors.New("it goes only to the model's API; no flag allows more")

// limitTo returns a check that passes what the rules do, and leaves the request with exactly the path that it judged.
func limitTo(rules *policy.Policy, sites []provider.Site) func(*http.Request) error {
	return func(r *http.Request) error {
		request := requestrules.NewRequest(r.Method, r.URL.EscapedPath(), r.URL.RawQuery)
		if r.Header.Get("Upgrade") != "" {
			request.Method = requestrules.WebSocket
		}
		// The gateway has checked the Host header against the connection.
		named, _ := policy.ParseAuthority(r.Host, sites[0].Port)
		isNamed := func(site provider.Site) bool { return len(sites) == 1 || site.Name == named.Name }
		at := slices.IndexFunc(sites, isNamed)
		if at < 0 || r.Method == requestrules.WebSocket {
			return errNotForModel
		}
		if _, isForbidden := requestrules.Forbids(rules, sites[at].Target, request); isForbidden {
			return errNotForModel
		}
		r.URL.Path, _ = url.PathUnescape(request.Path)
		r.URL.RawPath, r.URL.RawQuery = request.Path, request.Query
		requestrules.DropOverrides(r.Header)
		return nil
	}
}

// checkAtStart keeps the agent from starting with a provider that cannot work.
func (l *Launch) checkAtStart(p provider.Provider, check func() error) {
	if !p.IsOptional && !p.IsExtra && !l.needsNoModel() && !l.own.Policy.On(policy.Offline) {
		l.atStart = append(l.atStart, check)
	}
}
