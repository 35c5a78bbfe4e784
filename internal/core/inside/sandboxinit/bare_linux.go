package sandboxinit

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

func (bare) LimitProcesses(script *spawn.Script, limit int64) { limitProcesses(script, limit) }

func (bare) Confine(*Sandbox, *spawn.Script, link.Limits) error { return nil }

func (bare) UnshareDescriptors(script *spawn.Script) { unshareDescriptors(script) }

func (bare) Processes(command int) Processes {
	return Processes{List: spawn.Descendants, KillAll: func() { killBare(command) }}
}

func killBare(command int) {
	if command != 0 {
		_ = syscall.Kill(-command, syscall.SIGKILL)
	}
	for _, pid := range spawn.Children(os.Getpid()) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// AdoptOrphans is for an init that is not PID 1. Orphans then become its children, and it survives a hang-up.
func AdoptOrphans() error {
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}
