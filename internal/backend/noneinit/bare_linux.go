package noneinit

import (
	"os"
	"syscall"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
	"github.com/cordon/cordon/internal/feature/subreaper"
)

// LimitProcesses sets RLIMIT_NPROC.
func (Bare) LimitProcesses(script *spawn.Script, limit int64) {
	sandboxinit.LimitProcesses(script, limit)
}

// Confine does nothing.
func (Bare) Confine(*sandboxinit.Sandbox, *spawn.Script, link.Limits) error { return nil }

// UnshareDescriptors calls unshare.
func (Bare) UnshareDescriptors(script *spawn.Script) { sandboxinit.UnshareDescriptors(script) }

// Processes are init's descendants.
func (Bare) Processes(command int) sandboxinit.Processes {
	return sandboxinit.Processes{List: subreaper.Descendants, KillAll: func() { killAll(command) }}
}

func killAll(command int) {
	if command != 0 {
		_ = syscall.Kill(-command, syscall.SIGKILL)
	}
	for _, pid := range subreaper.Children(os.Getpid()) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}
