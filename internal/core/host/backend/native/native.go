// Package native makes the walls from the Linux kernel's own namespaces,
// Landlock and seccomp, with no helper program.
package native

import (
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Backend clones init into fresh namespaces.
type Backend struct{}

// Name returns "native".
func (Backend) Name() string { return policy.Native }

// Traits has init start while the plan is being made.
func (Backend) Traits() initproc.Traits { return initproc.Traits{Early: true} }
