package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	privatehome "github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent/provider"
	"github.com/cordon/cordon/internal/feature/login"
)

// Login says how the agent logs in, and where it keeps the result.
type Login struct {
	// Args make the agent log in.
	Args []string `toml:"args"`
	// Hosts are where it does so. With `--login` it may reach these and those of its kinds, and otherwise not these.
	Hosts []string `toml:"hosts"`
	// Reach has more hosts for `--login`, which a session may need for other things.
	Reach []string               `toml:"reach"`
	Kinds map[string]*login.Kind `toml:"kinds"`
	// Copies, each as PREFIX*, are where the agent backs up a file that holds a login.
	Copies []string `toml:"copies"`
	// Unread has the places with logins that Cordon cannot serve, and what to tell a user who has one.
	Unread map[string]string `toml:"unread"`
}

type usedLogin struct {
	finder *login.Finder
	// logins are those that the gateway serves.
	logins []*login.Login
	lease  *login.Lease
}

// findLogin has the gateway serve the user's logins to the chosen providers and to MCP servers. It clears l.Keyless if
// there is one to a provider.
func (l *Launch) findLogin() error {
	finder, err := l.loginFinder()
	if err != nil {
		return err
	}
	l.hideLogins(finder)
	if l.request.Login {
		return l.planLogIn(finder.Store)
	}
	for _, name := range slices.Sorted(maps.Keys(l.agent.Login.Unread)) {
		if hostfs.Resolve(l.onHost(name)).Exists {
			l.leaveOut(l.agent.Login.Unread[name])
		}
	}
	if len(finder.Kinds) == 0 {
		return nil
	}
	l.extras.Login = &config.Login{SignInHosts: l.agent.Login.Hosts, Advice: l.loginAdvice(nil)}
	for _, target := range l.provider.logins {
		found, err := finder.ForProvider(target.name)
		switch {
		case len(found) > 0:
			l.Keyless = nil
		case err != nil && l.Keyless != nil:
			l.Keyless = err
		case err != nil:
			l.leaveOut("its login: " + err.Error())
		}
		for _, one := range found {
			if err := l.openForLogin(one.Kind, target); err != nil {
				return fmt.Errorf("%s cannot use its provider: %w", l.agent.Title, err)
			}
			route := l.serveLogin(one, target)
			if one.Kind.References {
				l.followReferences(route, one, target.provider)
			}
			if len(one.Kind.Hosts) == 0 {
				if err := l.limitLogin(route, target.provider); err != nil {
					return fmt.Errorf("%s cannot use its provider: %w", l.agent.Title, err)
				}
			}
		}
	}
	// A file that cannot be read stops no start, as the agent then says that a server needs a login.
	found, _ := finder.ForServers()
	for _, one := range found {
		l.serveLogin(one, loginTarget{hosts: []string{one.ServerHost()}})
	}
	l.atStart = append(l.atStart, l.givePlaceholders)
	return nil
}

// loginFinder also brings the logins of an earlier release up to date, which must come before any is read.
func (l *Launch) loginFinder() (*login.Finder, error) {
	if l.login.finder != nil {
		return l.login.finder, nil
	}
	var kinds []*login.Kind
	for _, name := range slices.Sorted(maps.Keys(l.agent.Login.Kinds)) {
		kind := l.agent.Login.Kinds[name]
		if err := kind.Check(); err != nil {
			return nil, fmt.Errorf("agents.%s.login.kinds.%s: %w", l.agent.Name, name, err)
		}
		kind.Key = "agents." + l.agent.Name + ".login.kinds." + name
		kinds = append(kinds, kind)
	}
	dir := path.Join(hostfs.Resolve(l.own.Host.StateDir()).Path, login.Dir)
	store := login.Store{Dir: dir, Agent: l.agent.Name, Kinds: kinds}
	if err := store.Upgrade(login.Home(l.home), l.agent.Login.Copies); err != nil {
		return nil, fmt.Errorf("cannot take the real tokens out of the agent's home: %w", err)
	}
	user, _ := l.own.Host.Getenv("USER")
	isWritable := l.own.HostileTest()
	l.login.finder = &login.Finder{
		Kinds: kinds, Store: store, Home: l.own.Host.PathVariable("", "."), User: user, OnHost: l.onHost,
		Setting: l.ownSetting,
		IsHostile: func(name string) bool {
			place := hostfs.Resolve(name)
			return isWritable(place.Path) ||
				slices.ContainsFunc(place.Links, func(link hostfs.Link) bool { return isWritable(link.Path) })
		},
	}
	return l.login.finder, nil
}

// hideLogins keeps a grant such as `--read ~` from showing the host's own files with logins.
func (l *Launch) hideLogins(finder *login.Finder) {
	grants := slices.Concat(l.own.Policy.Entries(policy.Read), l.own.Policy.Entries(policy.Write))
	for _, kind := range finder.Kinds {
		name := l.onHost(kind.File)
		place := hostfs.Resolve(name)
		shows := func(grant policy.Entry) bool {
			return grant.Path().Glob == "" && paths.Within(place.Path, hostfs.Resolve(grant.Path().Root).Path)
		}
		if place.Exists && !slices.Contains(finder.Masked, name) && slices.ContainsFunc(grants, shows) {
			finder.Masked = append(finder.Masked, name)
			l.set(policy.DenyRead, paths.Spell(place.Path, l.own.Workspace))
		}
	}
}

// planLogIn has the agent log in, in a new home and with no project, and stores what it leaves there.
func (l *Launch) planLogIn(store login.Store) error {
	if len(l.agent.Login.Args) == 0 || len(store.Kinds) == 0 {
		return fmt.Errorf("%s has no command for logging in; log in with it outside Cordon, or give it a key",
			l.agent.Title)
	}
	l.args = slices.Concat(l.agent.Login.Args, l.args)
	hosts := slices.Concat(l.agent.Login.Hosts, l.agent.Login.Reach)
	for _, kind := range store.Kinds {
		hosts = append(append(hosts, kind.Hosts...), kind.RefreshHost())
	}
	slices.Sort(hosts)
	l.set(policy.Allow, slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return host == "" })...)
	l.atEnd = append(l.atEnd, func() error {
		if err := store.Take(login.Home(l.home)); err != nil {
			return fmt.Errorf("the login could not be kept: %w", err)
		}
		return nil
	})
	return nil
}

// openForLogin lets the sandbox reach a login's hosts. If the user has moved the provider, those are the user's alone.
func (l *Launch) openForLogin(kind *login.Kind, to loginTarget) error {
	if to.isStandard && len(kind.Hosts) > 0 {
		l.set(policy.Allow, kind.Hosts...)
		return nil
	}
	target, err := policy.ParseAuthority(to.hosts[0], 443)
	if err != nil {
		return err
	}
	return l.open(provider.Site{Target: target, IsPlain: to.isPlain}, to.isStandard)
}

func (l *Launch) serveLogin(one *login.Login, to loginTarget) *config.Route {
	kind := one.Kind
	route := config.Route{
		Credential: policy.Credential{
			Name:  "your login to " + printable.Line(cmp.Or(one.Provider, one.ServerHost())),
			Hosts: to.hosts, Header: kind.Header,
		},
		Tokens: one, AllowsPlain: to.isPlain, RefreshURL: kind.Refresh.URL, Advice: l.loginAdvice(one),
	}
	if to.isStandard && len(kind.Hosts) > 0 {
		route.Hosts, route.Posts = kind.Hosts, kind.Posts
		route.PostsAdvice = "add the path to " + kind.Key + ".posts"
	}
	if kind.Variable != "" {
		l.set(policy.EnvSet, kind.Variable+"="+one.Placeholder())
	}
	l.extras.Login.Routes = append(l.extras.Login.Routes, route)
	l.login.logins = append(l.login.logins, one)
	return &l.extras.Login.Routes[len(l.login.logins)-1]
}

// loginAdvice says how to get a login anew. It accepts nil, for any.
func (l *Launch) loginAdvice(one *login.Login) string {
	outside := "log in with " + l.agent.Title + " outside Cordon"
	switch {
	case one != nil && one.IsStored:
		return "run `" + l.loginCommand() + "`, or delete " + one.Place() + " to use your own agent's login"
	case len(l.agent.Login.Args) == 0, one != nil && one.Server != "":
		return outside
	}
	return outside + ", or run `" + l.loginCommand() + "`"
}

func (l *Launch) loginCommand() string {
	if slices.Contains([]string{"claude", "codex", "opencode"}, l.agent.Name) {
		return "cordon " + l.agent.Name + " --login"
	}
	return "cordon agent " + l.agent.Name + " --login"
}

// givePlaceholders leaves no other login in the home.
func (l *Launch) givePlaceholders() (err error) {
	home, kinds := login.Home(l.home), l.login.finder.Kinds
	l.login.lease, err = login.NewLease(privatehome.SideDir(string(l.home)) + "/login-v1/key")
	if err == nil {
		l.atEnd = append(l.atEnd, l.endLogins)
		_, err = home.Fill(kinds, l.login.logins, l.login.lease)
	}
	if err != nil {
		return fmt.Errorf("cannot give the agent its login: %w; `cordon clean` drops its home", err)
	}
	return nil
}

// endLogins waits for any refresh, and removes a login that was made in the session.
func (l *Launch) endLogins() (err error) {
	defer l.login.lease.Close()
	for i, one := range l.login.logins {
		if failure := one.Close(); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", l.extras.Login.Routes[i].Name, failure))
		}
	}
	// If this fails, the next start tries again.
	dropped, _ := login.Home(l.home).Fill(l.login.finder.Kinds, nil, l.login.lease)
	if len(dropped) > 0 {
		err = errors.Join(err, fmt.Errorf("the login that was made in the session, in %s, is not kept; %s",
			strings.Join(dropped, " and "), l.loginAdvice(nil)))
	}
	return err
}
