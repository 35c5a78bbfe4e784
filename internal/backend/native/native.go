// Package native makes the walls from the Linux kernel's own namespaces,
// Landlock and seccomp, with no helper program.
package native

import "github.com/cordon/cordon/internal/policy"

// Backend clones init into fresh namespaces.
type Backend struct{}

// Name returns "native".
func (Backend) Name() string { return policy.Native }
