// Package backend defines what the supervisor needs from a backend: the code that starts a sandbox's init inside its
// walls. Everything after that is the same for every backend.
//
// Start with Backend, then traits.go. The core has two backends, in the folders native and none. The others are under
// internal/backend, and package assemble lists them all in a Catalog.
package backend

import (
	"errors"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
)

// Backend starts init inside its walls.
type Backend interface {
	Traits
	// Name is the backend's name in the policy.
	Name() string
	// Start starts init. The plan's folders and files have been made. A backend that StartsEarly gets a nil plan.
	Start(plan *layout.Plan) (*initproc.Process, error)
	// Diagnose turns a failure to make the walls into its cause and its fix.
	Diagnose(cause error) error
	// Describe says what enforces the walls on this host, and lists any gaps in them.
	Describe() []string
}

// ImageBuilder is a Backend that runs an image which Cordon can build on first use.
//
// None of its errors may lead to the fallback, because a workspace's lock file could cause them.
type ImageBuilder interface {
	// CheckRecipe fails if the image's recipe is not valid, or not trusted.
	CheckRecipe() error
	// LacksImage reports whether a start failed because the image has not been built.
	LacksImage(failure error) bool
	BuildImage() error
}

// Catalog lists the backends that exist on this system. Whether one works on this host shows only when it starts.
type Catalog interface {
	// Names lists the backends, the usual one first.
	Names() []string
	// Named returns the backend that has one of Names.
	Named(c *config.Config, name string) Backend
	// Automatic returns the backends that "auto" stands for, in the order to try them.
	Automatic(c *config.Config) []Backend
}

// ErrOutdated means that the host's files changed so that the plan no longer fits them, before they were copied to the
// sandbox. A new plan may work.
var ErrOutdated = errors.New("the sandbox cannot go on")

// NoFallbackError marks a backend's failure that is not caused by something this host lacks. It never leads to another
// backend, or to the fallback.
type NoFallbackError struct{ Err error }

func (e NoFallbackError) Error() string { return e.Err.Error() }

func (e NoFallbackError) Unwrap() error { return e.Err }
