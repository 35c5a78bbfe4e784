// Package landlock makes walls with no namespace, for hosts that bar those. The guard stands in for mounts and for a network of its own.
package landlock

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// Backend starts init as a plain child, under Landlock.
type Backend struct{ config *config.Config }

// New tries nothing yet.
func New(c *config.Config) Backend { return Backend{c} }

// Name returns "landlock".
func (Backend) Name() string { return policy.Landlock }

// Traits refuses what only a mount can do.
func (Backend) Traits() initproc.Traits {
	const noMounts = "it takes a mount; remove it, or use the native backend"
	return initproc.Traits{
		Shape: layout.Shape{Unmounted: true}, NeedsScratch: true,
		Refuses: map[policy.Key]string{
			policy.Map: noMounts, policy.TmpSize: noMounts, policy.TmpExec: noMounts, policy.Guard: "its walls are the guard's work; leave that on",
		},
		Mechanisms: map[string]string{"the host's sockets": "the guard", policy.Pids.String(): "cgroup, or else watchdog in init", policy.TmpSize.String(): "not available"},
	}
}

// Start starts init with no capability, even for root.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	return StartInit(plan.Walls.Mounts, b.config.RecordsDir())
}

// StartInit is Start for the mounts of an Unmounted plan, and a folder of records.
func StartInit(mounts []link.Mount, recordsDir string) (*initproc.Process, error) {
	ruleset, err := sandboxinit.InitRuleset(mounts, recordsDir)
	if err != nil {
		return nil, err
	}
	defer unix.Close(ruleset)
	script := new(spawn.Script)
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_READ, capability, 0, 0, 0) == nil; capability++ {
		script.Try(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability) // only root can, and no_new_privs holds the others
	}
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	script.Call("dropping capabilities", unix.SYS_CAPSET, spawn.Address(script, header), spawn.Address(script, new([2]unix.CapUserData)))
	script.Call("setting no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	script.Call("applying Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset))
	return initproc.StartScript(link.Unmounted, 0, script)
}

// Describe lists the mechanisms, and what they leave open.
func (Backend) Describe() []string {
	return []string{
		fmt.Sprintf("Landlock ABI %d, seccomp allowlist and the guard, with no namespace", sandboxinit.LandlockABI()),
		"a command can learn whether any path exists, and its size and times; the host can reach the command's servers; /tmp is closed, and TMPDIR is private",
	}
}

// Diagnose finds a kernel with no Landlock.
func (Backend) Diagnose(cause error) error {
	if sandboxinit.LandlockABI() == 0 {
		return fmt.Errorf("there is no Landlock here (%w); use Linux 5.19 or later with landlock in its lsm= boot list, and Docker 23 or later", cause)
	}
	return fmt.Errorf("the landlock backend does not work here: %w", cause)
}
