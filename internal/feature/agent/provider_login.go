package agent

// These join a provider and its login, for an agent such as Copilot CLI, whose token opens much more than the model.

import (
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/agent/provider"
)

// withLastKey returns p with the key that its last resort prints, if the agent has no other key and no login.
func (l *Launch) withLastKey(p provider.Provider) provider.Provider {
	if p.LastResort.Argv == nil || p.HasKey() || l.needsNoModel() || l.hasLogin(p.Login) {
		return p
	}
	// If the program is absent, or has no key either, the user is told the usual ways to get one.
	out, err := l.runOnHost(p.LastResort.Argv)
	if value := strings.TrimSpace(string(out)); err == nil && value != "" {
		p.Keys = append(p.Keys, provider.Key{Variable: p.LastResort.Variable, Value: value})
		p.Login = ""
	}
	return p
}

// hasLogin is also true of a login that cannot be read, so that another account does not take its place.
func (l *Launch) hasLogin(name string) bool {
	if name == "" {
		return false
	}
	finder, err := l.loginFinder()
	if err != nil {
		return true
	}
	found, err := finder.ForProvider(name)
	return len(found) > 0 || err != nil
}

// limitLogin lets a login go wherever its provider's key may, and with the same requests only.
func (l *Launch) limitLogin(route *config.Route, p provider.Provider) (err error) {
	for _, site := range p.Sites {
		if err := l.open(site, p.IsStandard); err != nil {
			return err
		}
	}
	route.Hosts = hostsOf(p.Sites)
	route.Check, err = l.checkOf(p)
	return err
}
