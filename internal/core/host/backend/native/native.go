// Package native is the usual backend on Linux. It makes the walls from the kernel's own namespaces, Landlock and
// seccomp, with no helper program. Package forkinit has the clone itself.
package native

import (
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Backend clones init into fresh namespaces.
type Backend struct{ backend.Defaults }

// Name returns "native".
func (Backend) Name() string { return policy.Native }

// Shape has overlays, as init makes the mounts itself.
func (Backend) Shape() layout.Shape { return layout.Shape{Overlays: true} }

// StartsEarly is true, as the namespaces are the same for every plan.
func (Backend) StartsEarly() bool { return true }
