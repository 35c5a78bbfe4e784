// Package none is the backend with no walls. It serves a disabled sandbox, commands.outside and the fallback.
package none

import (
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Backend runs init as a plain child.
type Backend struct{ backend.Defaults }

// Name returns "none".
func (Backend) Name() string { return policy.None }

// StartsEarly is true, as there is nothing to plan for init.
func (Backend) StartsEarly() bool { return true }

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
