package agent

// The agent picks its provider as it does outside, from the user's own variables and settings. These files work out
// which one that will be, and open only that. If they are wrong, a request is blocked; it never goes elsewhere.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/agent/provider"
)

// Provider says how the agent chooses its model's provider.
type Provider = provider.Spec

type chosenProvider struct {
	// logins are the chosen providers to which the agent would send a login.
	logins []loginTarget
	// rewrites has the texts in the user's settings that the sandbox gets in another form, and secrets those that are
	// replaced as a part of a text too.
	rewrites, secrets map[string]string
	// variables are those that the agent would have outside.
	variables map[string]string
}

// loginTarget is a provider, by the name of its login.
type loginTarget struct {
	name string
	// hosts are those of its URL. isStandard means that the user has not changed that.
	hosts               []string
	isStandard, isPlain bool
	provider            provider.Provider
}

// findProvider sets l.Keyless if the agent could not reach its model. findLogin clears that if it has a login.
func (l *Launch) findProvider() error {
	l.provider = chosenProvider{rewrites: map[string]string{}, secrets: map[string]string{}}
	if l.request.Login {
		return nil
	}
	used, err := l.own.Policy.UsedCredentials()
	if err != nil {
		return err
	}
	source := l.newProviderSource(used)
	result, err := source.choose()
	if err == nil {
		err = cmp.Or(source.checkHidden(result), source.checkIgnored(result))
	}
	if err == nil {
		err = l.serveProviders(result, source)
	}
	if err != nil && !l.needsNoModel() {
		// It is not a mistake in the config, so --show-policy still works.
		refusal := fmt.Errorf("%s is not started, as it could not use its provider: %w", l.agent.Title, err)
		l.Keyless, l.provider.logins = refusal, nil
		l.atStart = append(l.atStart, func() error { return refusal })
	}
	return nil
}

func (l *Launch) needsNoModel() bool {
	if args := l.request.Args; len(args) > 0 && !strings.HasPrefix(args[0], "-") &&
		slices.Contains(l.agent.NoFlagsFor, args[0]) {
		return true // a subcommand that starts no session
	}
	return slices.ContainsFunc(l.request.Args, func(arg string) bool {
		return slices.Contains([]string{"--help", "-h", "--version", "-v", "-V"}, arg)
	})
}

func (l *Launch) serveProviders(result provider.Result, source *providerSource) error {
	l.provider.variables = result.Variables
	for _, key := range result.Idle {
		l.provider.rewrites[key] = "" // or the set-up would open that provider's hosts for it
	}
	keys := map[provider.Key]string{}
	var lacking []provider.Provider
	isServed := false
	for _, p := range result.Providers {
		p = l.withLastKey(p)
		if p.Login != "" {
			target := loginTarget{p.Login, hostsOf(p.Sites[:1]), p.IsStandard, p.Sites[0].IsPlain, p}
			l.provider.logins = append(l.provider.logins, target)
		}
		if (p.NeedsKey || p.IsOptional) && !p.HasKey() {
			lacking = append(lacking, p)
			continue
		}
		isServed = isServed || !p.IsExtra
		if err := l.serveProvider(p, keys); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(result.Used)) {
		if value := result.Used[name]; !strings.HasPrefix(value, policy.SecretPrefix) {
			l.set(policy.EnvSet, name+"="+l.provider.shownJSON(l.provider.shownVariable(name, value)))
		}
	}
	mayReachModel := l.own.Policy.On(policy.Offline) || len(l.own.Policy.Entries(policy.HostPorts)) > 0
	if len(lacking) > 0 && !isServed && !mayReachModel && !l.needsNoModel() {
		l.Keyless = l.keyless(lacking)
	}
	return source.showFiles()
}

func (l *Launch) serveProvider(p provider.Provider, given map[provider.Key]string) (err error) {
	for _, site := range p.Sites {
		if err := l.open(site, p.IsStandard); err != nil {
			return err
		}
	}
	for _, key := range p.Keys {
		if err := l.giveKey(p, key, given); err != nil {
			return err
		}
	}
	for _, setting := range p.Blanks {
		l.provider.rewrites[setting] = ""
	}
	printed := ""
	switch {
	case p.Cloud == provider.AWS:
		err = l.lendAWS(p)
	case p.Cloud == provider.Google:
		err = l.lendGoogle(p)
	case p.Command.Argv != nil:
		printed, err = l.givePrintedKey(p)
	}
	for _, variable := range p.Env {
		l.set(policy.EnvSet, strings.ReplaceAll(variable, provider.Printed, printed))
	}
	args := slices.Concat(p.Args...)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], provider.Printed, printed)
	}
	// The last of the overrides wins.
	if end := l.agent.Provider.EndOfOverrides(l.args); end > 0 {
		l.args = slices.Concat(l.args[:end], args, l.args[end:])
	} else {
		l.agent.Command = append(l.agent.Command, args...)
	}
	return err
}

// open lets the sandbox reach a provider's server. One that the user has named may be on their own network.
func (l *Launch) open(site provider.Site, isStandard bool) error {
	switch addr := site.Addr; {
	case site.IsLocal():
		l.set(policy.HostPorts, strconv.Itoa(int(site.Port)))
		return nil
	case addr.IsLoopback():
		return errors.New("its URL has the address " + addr.String() + "; use localhost or 127.0.0.1")
	case addr.IsLinkLocalUnicast():
		return errors.New("its URL has the link-local address " + addr.String() + "; give the server another")
	case addr.Is4() && addr.IsPrivate():
		l.set(policy.Private, addr.String()+"/32") // which may be this machine's own
	}
	if isStandard {
		l.set(policy.Allow, site.Pattern())
	} else {
		allow := config.Setting{Key: policy.Allow.String(), Values: []string{site.String()}, Origin: policy.OwnProvider}
		l.defaults = append(l.defaults, allow)
	}
	return nil
}

// hostsOf returns the patterns under which a client may ask for the sites.
func hostsOf(sites []provider.Site) (hosts []string) {
	for _, site := range sites {
		port := ":" + strconv.Itoa(int(site.Port))
		if site.IsLocal() {
			hosts = append(hosts, "localhost"+port, "127.0.0.1"+port, "[::1]"+port)
		} else {
			hosts = append(hosts, site.String())
		}
	}
	return hosts
}

// keyless returns the error that tells the user how to get a key or a login.
func (l *Launch) keyless(lacking []provider.Provider) error {
	const mostNamed = 3
	if declined := lacking[0].Declined; declined != "" {
		return fmt.Errorf("%s has no login here, and you have told it not to use %s; %s, or let it use that key",
			l.agent.Title, declined, l.loginAdvice(nil))
	}
	var variables, ways []string
	for _, c := range policy.BuiltInCredentials() { // the best known come first
		isIts := func(key provider.Key) bool { return key.Variable == c.Env[0] }
		takesIt := func(p provider.Provider) bool { return slices.ContainsFunc(p.Keys, isIts) }
		if len(lacking) > mostNamed && slices.ContainsFunc(lacking, takesIt) {
			variables = append(variables, c.Env[0])
		}
	}
	for _, p := range lacking {
		if len(p.Keys) > 0 && p.Keys[0].Variable != "" && len(variables) < mostNamed &&
			!slices.Contains(variables, p.Keys[0].Variable) {
			variables = append(variables, p.Keys[0].Variable)
		}
	}
	if len(variables) > 0 {
		ways = append(ways, "set "+strings.Join(variables, " or "),
			"store a key with `cordon secret set "+variables[0]+"`")
	}
	if len(l.agent.Login.Args) > 0 && lacking[0].Login != "" {
		ways = append(ways, "log in with `"+l.loginCommand()+"`")
	}
	if len(ways) == 0 {
		ways = []string{"log in with it outside Cordon"}
	}
	return fmt.Errorf("%s has neither a key nor a login here; %s", l.agent.Title, strings.Join(ways, ", or "))
}
