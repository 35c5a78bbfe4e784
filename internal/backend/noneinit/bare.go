// Package noneinit is init's side of the backend "none". It makes no walls, and only supervises the command.
package noneinit

import (
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/feature/subreaper"
)

// Bare is the mode link.Bare.
type Bare struct{}

// Begin does nothing.
func (Bare) Begin(*sandboxinit.Sandbox) error { return nil }

// Build receives no plan. It only has init adopt the command's orphans.
func (Bare) Build(*sandboxinit.Sandbox) error { return subreaper.AdoptOrphans() }

// Enter does nothing.
func (Bare) Enter(*sandboxinit.Sandbox, *sandboxinit.Request) error { return nil }

// EndAll kills the command's process group, and the orphans that init has adopted.
func (Bare) EndAll(_ *sandboxinit.Sandbox, command int) {
	sandboxinit.ReapAll(func() { killAll(command) })
	killAll(command) // where orphans cannot be adopted, they are not init's children
}

// Lingers is false.
func (Bare) Lingers() bool { return false }
