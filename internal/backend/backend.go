// Package backend chooses what makes the walls.
package backend

import (
	"fmt"

	"github.com/cordon/cordon/internal/backend/initproc"
	"github.com/cordon/cordon/internal/backend/native"
	"github.com/cordon/cordon/internal/backend/none"
	"github.com/cordon/cordon/internal/policy"
)

// Backend starts init inside its walls. All else is the same for every backend.
type Backend interface {
	Name() string
	Start() (*initproc.Process, error)
	// Diagnose turns a failure to make the walls into its cause and its fix.
	Diagnose(cause error) error
	// Describe says what enforces the walls on this host, and any gap in them.
	Describe() []string
}

// None is the backend with no walls.
func None() Backend { return none.Backend{} }

// Choose returns the backend that the policy asks for. Whether that works
// here shows when it starts.
func Choose(p *policy.Policy) (Backend, error) {
	switch name := p.Text(policy.Backend); {
	case !p.Walled():
		return None(), nil
	case name == policy.Auto || name == policy.Native:
		return native.Backend{}, nil
	default:
		return nil, fmt.Errorf("the %s backend (%s) is not in this version of Cordon; use backend %q on Linux", name, p.Origin(policy.Backend), policy.Native)
	}
}
