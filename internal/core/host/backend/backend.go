// Package backend chooses what makes the walls.
package backend

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/none"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Backend starts init inside its walls. All else is the same for every backend.
type Backend interface {
	Name() string
	Traits() initproc.Traits
	// Start gets no plan if the backend is Early. The plan's folders and files have been made.
	Start(plan *layout.Plan) (*initproc.Process, error)
	// Diagnose turns a failure to make the walls into its cause and its fix.
	Diagnose(cause error) error
	// Describe says what enforces the walls on this host, and any gap in them.
	Describe() []string
}

// None is the backend with no walls.
func None() Backend { return none.Backend{} }

// Named returns one of Names.
func Named(c *config.Config, name string) Backend { return named(c, name) }

// Candidates returns the backends that the policy may have, in the order to try them. Whether one works here shows when it starts.
func Candidates(c *config.Config) ([]Backend, error) {
	p := c.Policy
	switch name := p.Text(policy.Backend); {
	case !p.Walled():
		return []Backend{None()}, nil
	case name == policy.Auto:
		return automatic(c), nil
	case !slices.Contains(Names, name):
		return nil, fmt.Errorf("the %s backend (%s) is not in this version of Cordon for %s; use one of %s", name, p.Origin(policy.Backend), system, strings.Join(Names, ", "))
	default:
		return []Backend{named(c, name)}, nil
	}
}
