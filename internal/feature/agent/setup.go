package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/agent/setup"
	"github.com/cordon/cordon/internal/feature/pullrequest"
)

// Setup says which of the user's own files come along.
type Setup = setup.Profile

type carriedSetup struct{ *setup.Result }

// carrySetup gives the agent the user's own instructions, settings and servers.
func (l *Launch) carrySetup() (err error) {
	profile := l.agent.Setup
	if l.request.Login {
		profile = Setup{}
	}
	if err := profile.Check(); err != nil {
		return fmt.Errorf("agents.%s.setup: %w", l.agent.Name, err)
	}
	l.setup.Result, err = setup.Gather(profile, setup.Host{
		Config: l.own, OnHost: l.onHost, Moves: l.movingVariables(), KeptHome: string(l.home),
		Getenv: l.getenv, Shown: l.provider.shown, AddToken: l.addToken,
		ScanFile: path.Join(l.own.Host.StateDir(), layout.ScansDir, "setup-"+l.agent.Name),
	})
	if err != nil {
		return err
	}
	carried := l.setup.Result
	for _, name := range carried.Reads {
		l.set(policy.Read, paths.Spell(name, l.own.Workspace))
	}
	l.set(policy.Allow, slices.Compact(slices.Sorted(slices.Values(carried.Hosts)))...)
	if carried.HasStatusLine {
		l.dropStatusLine()
	}
	for _, name := range slices.Sorted(maps.Keys(carried.Env)) {
		l.set(policy.EnvSet, name+"="+carried.Env[name])
	}
	for name := range carried.Masks {
		delete(l.extras.Files, name) // the provider's copy hides only its own keys
	}
	for _, what := range carried.LeftOut {
		l.leaveOut(what)
	}
	l.extras.Setup = carried.Setup
	l.values["servers"] = carried.Servers
	l.agent.Command = append(l.agent.Command, carried.Args...)
	if carried.ChangesState() {
		l.atStart = append(l.atStart, l.updateState)
	}
	return nil
}

func (l *Launch) addToken(token setup.Token) string {
	key := config.Key{
		Credential: policy.Credential{
			Name: "of " + token.Owner, Origin: paths.AgentOrigin, Hosts: token.Hosts, Header: token.Header,
		},
		Real:        token.Value,
		AllowsPlain: token.AllowsPlain,
		InURL:       token.URL != "",
	}
	key.Check = func(r *http.Request) error {
		if key.InURL && !token.FitsURL(r.URL) {
			return errors.New("it goes only where your settings have it in the URL")
		}
		return nil
	}
	l.keepToReads(&key, token.IsForCodeHost())
	return l.addKey(key)
}

// keepToReads keeps a code host's token from undoing the default denial of pushes and of that host's API.
func (l *Launch) keepToReads(key *config.Key, isForCodeHost bool) {
	const https = 443
	var codeHosts []policy.Target
	for _, host := range key.Hosts {
		target, err := policy.ParseAuthority(strings.TrimSuffix(strings.TrimLeft(host, "*."), ":*"), https)
		if err == nil && (isForCodeHost || pullrequest.IsCodeHost(l.own.Policy, target)) {
			codeHosts = append(codeHosts, target)
		}
	}
	if len(codeHosts) == 0 {
		return
	}
	fitsURL := key.Check
	key.Check = func(r *http.Request) error {
		// The gateway has checked the Host header against the connection.
		target, err := policy.ParseAuthority(r.Host, codeHosts[0].Port)
		return cmp.Or(err, fitsURL(r), pullrequest.KeepToReads(l.Config.Policy, target, r))
	}
	isPermitted := func(name string) bool {
		return l.own.Policy.Permits(name) || slices.Contains(l.request.Permit, name)
	}
	if !slices.ContainsFunc([]string{"@forge", paths.Dangerous, paths.PullRequest}, isPermitted) {
		l.leaveOut("write access to " + codeHosts[0].Name + " for the token " + key.Name +
			" (every command could use it; allow it with --permit @forge)")
	}
}

// dropStatusLine takes Cordon's status line out of the profile's files, where it would outrank the user's.
func (l *Launch) dropStatusLine() {
	for _, content := range l.agent.Files {
		settings, _ := content.(map[string]any)
		screen, _ := settings["ui"].(map[string]any)
		delete(settings, "statusLine")
		delete(screen, "statusLine")
	}
}

func (l *Launch) updateState() error {
	name := strings.TrimPrefix(l.agent.Setup.State.File, "~/")
	if err := l.home.edit(name, func(content object) { l.setup.UpdateState(content) }); err != nil {
		return fmt.Errorf("cannot prepare the agent's home: %w; `cordon clean` drops it", err)
	}
	return nil
}

// addHomeFile puts one of the profile's files in the agent's home, merged over the user's settings of that name.
func (l *Launch) addHomeFile(name, text string) error {
	err := l.setup.Lay(strings.TrimPrefix(name, "~/"), text)
	l.extras.Setup = l.setup.Setup
	return err
}
