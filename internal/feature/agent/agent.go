// Package agent works out how to run Claude Code, Codex or OpenCode as a whole in a sandbox: its default policy,
// its arguments and settings, and its login.
//
// Start at Agent.Plan, in launch.go. claude.go, codex.go and opencode.go each describe one agent. login.go shares
// a login between the agent's homes in different workspaces.
package agent

import (
	"fmt"
	"strings"
)

// Agent describes one of the known agents.
type Agent struct {
	// Name is also the name of the agent's program.
	Name, Title string
	// credentials names the built-in credentials that the agent can use, the likeliest first.
	credentials []string
	// logins are the files in which the agent keeps its login.
	logins []loginFile
	// loginHosts returns the hosts that a login needs. Its argument is nil while the user is logging in.
	loginHosts func(login) []string
	// loginArgs make the agent log in.
	loginArgs []string
	env       []string
	// configure adds the agent's files and arguments to a launch.
	configure func(*Launch)
	// seed, if it is set, prepares the agent's home just before the start.
	seed func(l *Launch, env map[string]string) error
}

// All returns the known agents.
func All() []*Agent { return []*Agent{claude(), codex(), openCode()} }

// Named returns one of All.
func Named(name string) (*Agent, error) {
	var names []string
	for _, a := range All() {
		if a.Name == name {
			return a, nil
		}
		names = append(names, a.Name)
	}
	return nil, fmt.Errorf("there is no agent %q; use one of %s", name, strings.Join(names, ", "))
}
