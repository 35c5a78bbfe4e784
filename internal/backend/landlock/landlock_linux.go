// Package landlock makes walls with no namespace, for hosts that bar namespaces. The guard stands in for the mounts
// and for a network of the sandbox's own. Start with StartInit.
package landlock

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/landlock/landlockinit"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// Backend starts init as a plain child, under Landlock.
type Backend struct {
	backend.Defaults
	config *config.Config
}

// New tries nothing yet.
func New(c *config.Config) Backend { return Backend{config: c} }

// Name returns "landlock".
func (Backend) Name() string { return policy.Landlock }

// Shape shows every path at its own place.
func (Backend) Shape() layout.Shape { return layout.Shape{Unmounted: true} }

// NeedsScratch is true, as there is no tmpfs for the sandbox's own files.
func (Backend) NeedsScratch() bool { return true }

// Refuses lists what only a mount can do.
func (Backend) Refuses() map[policy.Key]string {
	const noMounts = "it takes a mount; remove it, or use the native backend"
	return map[policy.Key]string{
		policy.Map: noMounts, policy.TmpSize: noMounts, policy.TmpExec: noMounts,
		policy.GPU:   "the drivers need a /proc of the sandbox's own; use the native or the bwrap backend",
		policy.Guard: "its walls are the guard's work; leave that on",
	}
}

// Mechanisms says what stands in for the namespaces.
func (Backend) Mechanisms() map[string]string {
	return map[string]string{
		backend.TopicHostSockets: "the guard",
		policy.Pids.String():     "cgroup, or else watchdog in init",
		policy.TmpSize.String():  "not available",
	}
}

// Start starts init with no capability, even for root.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	return StartInit(plan.Walls.Mounts, b.config.RecordsDir())
}

// StartInit is Start for the mounts of an Unmounted plan, and a folder of records.
func StartInit(mounts []link.Mount, recordsDir string) (*initproc.Process, error) {
	ruleset, err := landlockinit.Ruleset(mounts, recordsDir)
	if err != nil {
		return nil, err
	}
	defer unix.Close(ruleset)
	script := new(spawn.Script)
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_READ, capability, 0, 0, 0) == nil; capability++ {
		// Only root can drop these. For any other user, no_new_privs has the same effect.
		script.Try(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
	}
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	empty := new([2]unix.CapUserData)
	script.Call("dropping capabilities", unix.SYS_CAPSET, spawn.Address(script, header), spawn.Address(script, empty))
	script.Call("setting no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	script.Call("applying Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset))
	return initproc.StartScript(link.Unmounted, 0, script)
}

// Describe lists the mechanisms, and what they leave open.
func (Backend) Describe() []string {
	return []string{
		fmt.Sprintf("Landlock ABI %d, seccomp allowlist and the guard, with no namespace", kernel.LandlockABI()),
		"a command can learn whether any path exists, and its size and times; " +
			"the host can reach the command's servers; /tmp is closed, and TMPDIR is private",
	}
}

// Diagnose finds a kernel with no Landlock.
func (Backend) Diagnose(cause error) error {
	if kernel.LandlockABI() == 0 {
		return fmt.Errorf("there is no Landlock here (%w); "+
			"use Linux 5.19 or later with landlock in its lsm= boot list, and Docker 23 or later", cause)
	}
	return fmt.Errorf("the landlock backend does not work here: %w", cause)
}
