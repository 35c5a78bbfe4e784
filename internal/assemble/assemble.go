// Package assemble connects the backends and the optional features to the core, which imports none of them.
package assemble

import (
	"github.com/cordon/cordon/internal/core/host/supervisor"
	_ "github.com/cordon/cordon/internal/entry" // what the processes that a supervisor starts will run
)

// Supervisor returns a supervisor that has every backend and feature of this system.
func Supervisor() *supervisor.Supervisor { return new(supervisor.Supervisor) }
