// Package agent knows Claude Code, Codex and OpenCode, and works out how to run one whole in a sandbox.
package agent

import (
	"fmt"
	"strings"
)

// Agent is one of the three.
type Agent struct {
	// Name is also that of its program.
	Name, Title string
	// credentials are the built-in ones that it can use, the likeliest first.
	credentials []string
	logins      []loginFile
	// loginHosts returns those that a login needs. It gets nil while one is being made.
	loginHosts func(login) []string
	loginArgs  []string
	env        []string
	// configure adds its files and arguments. seed, if it is set, prepares its home.
	configure func(*Launch)
	seed      func(l *Launch, env map[string]string) error
}

// All lists them.
func All() []*Agent { return []*Agent{claude(), codex(), openCode()} }

// Named returns one of All.
func Named(name string) (*Agent, error) {
	var names []string
	for _, a := range All() {
		if names = append(names, a.Name); a.Name == name {
			return a, nil
		}
	}
	return nil, fmt.Errorf("there is no agent %q; use one of %s", name, strings.Join(names, ", "))
}
