package agent

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/agent/setup"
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
	})
	if err != nil {
		return err
	}
	carried := l.setup.Result
	for _, name := range carried.Reads {
		l.set(policy.Read, paths.Spell(name, l.own.Workspace))
	}
	l.set(policy.Allow, carried.Hosts...)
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

// movingVariables returns the variables that onHost follows.
func (l *Launch) movingVariables() (names []string) {
	for _, moves := range []map[string]string{l.agent.State, xdgFolders} {
		for _, moved := range moves {
			name, _, _ := strings.Cut(strings.TrimPrefix(moved, "{"), "}")
			names = append(names, name)
		}
	}
	return names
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
	if key.InURL {
		key.Check = func(r *http.Request, _ *http.Client) error {
			if !token.FitsURL(r.URL) {
				return errors.New("it goes only where your settings have it in the URL")
			}
			return nil
		}
	}
	return l.addKey(key)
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
