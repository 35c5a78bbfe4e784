// Package none is the backend with no walls.
package none

import (
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Backend runs init as a plain child.
type Backend struct{}

// Name returns "none".
func (Backend) Name() string { return policy.None }

// Traits has nothing to wait for.
func (Backend) Traits() initproc.Traits { return initproc.Traits{Early: true} }

// Start starts init.
func (Backend) Start(*layout.Plan) (*initproc.Process, error) {
	return initproc.StartBare()
}

// Diagnose has nothing to add.
func (Backend) Diagnose(cause error) error { return cause }

// Describe says that there are no walls.
func (Backend) Describe() []string {
	return []string{"no walls: the environment is cleaned, and no file or network setting is in force"}
}
