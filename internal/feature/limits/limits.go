// Package limits decides what enforces each of a policy's resource limits: a cgroup where the user can make one, and
// else init. Start with Planner.Plan. Package cgroup makes the cgroups.
package limits

import (
	"fmt"
	"math"
	"os"
	"runtime"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
)

// Planner implements supervisor.Limits.
type Planner struct{}

// HasCgroup reports whether a cgroup with this controller could be made here.
func HasCgroup(c *config.Config, controller string) bool { return findSite(c).Has(controller) }

func findSite(c *config.Config) *cgroup.Site {
	return cgroup.Find(c.Host.PathVariable("XDG_RUNTIME_DIR", ""))
}

// siteFor returns a site with no controller if the backend's command cannot join a cgroup of the host's.
func siteFor(c *config.Config, b backend.Backend) *cgroup.Site {
	if b.Cgroups() != backend.HostCgroups {
		return new(cgroup.Site)
	}
	return findSite(c)
}

// Plan gives init each limit that no cgroup can enforce. It looks for cgroups only if a limit could use one.
func (Planner) Plan(c *config.Config, b backend.Backend) (supervisor.LimitPlan, error) {
	limits := c.Policy.Limits()
	byInit := link.Limits{NoFile: limits.NoFile, TmpSize: limits.TmpSize, TimeoutNano: int64(limits.Timeout)}
	if limits.TmpSize > 0 && b.Refuses()[policy.TmpSize] != "" {
		byInit.TmpSize = 0 // it is only an agent's default, which has been warned of
	}
	if limits.Memory <= 0 && limits.CPUs <= 0 && limits.Pids <= 0 {
		return supervisor.LimitPlan{ByInit: byInit}, check(c.Policy, b, byInit)
	}
	site := siteFor(c, b)
	if !site.Has(cgroup.Memory) {
		byInit.Memory = limits.Memory
	}
	if !site.Has(cgroup.Pids) {
		byInit.Processes = limits.Pids
	}
	if !site.Has(cgroup.CPU) {
		byInit.Cores = backend.Cores(limits)
	}
	if b.Cgroups() == backend.ContainerQuota && float64(byInit.Cores) != limits.CPUs {
		byInit.Quota = int64(math.Round(1000 * limits.CPUs))
	}
	newCgroup := func(initPid int, reached func(link.Limit)) (supervisor.Cgroup, error) {
		group, err := site.Create(initPid, limits)
		if err != nil {
			return nil, fmt.Errorf("cannot enforce the limits by %s: %w", site.Kind, err)
		}
		return monitor{group, reached}, nil
	}
	return supervisor.LimitPlan{ByInit: byInit, NewCgroup: newCgroup}, check(c.Policy, b, byInit)
}

// check fails if init cannot enforce what is left to it.
func check(p *policy.Policy, b backend.Backend, byInit link.Limits) error {
	const noWalls = "with no sandbox; switch the sandbox on, or drop the limit"
	unenforceable := func(key policy.Key, fix string) error {
		return fmt.Errorf("%s: %s = %s cannot be enforced %s", p.Origin(key), key, p.Text(key), fix)
	}
	limits := p.Limits()
	isUnwalled := b.Name() == policy.None
	isPartOfCore := byInit.Cores > 0 && float64(byInit.Cores) != limits.CPUs
	switch {
	case limits.Memory > 0 && limits.Memory < 1<<20:
		return unenforceable(policy.Memory, "as no program starts in under 1m; a number with no unit is bytes")
	case isUnwalled && byInit.Memory > 0:
		return unenforceable(policy.Memory, noWalls)
	case isUnwalled && byInit.Processes > 0:
		return unenforceable(policy.Pids, noWalls)
	case isUnwalled && byInit.Cores > 0:
		return unenforceable(policy.CPUs, noWalls)
	case isUnwalled && byInit.TmpSize > 0:
		return unenforceable(policy.TmpSize, noWalls)
	case isPartOfCore && b.Cgroups() != backend.ContainerQuota && limits.CPUs < float64(runtime.NumCPU()):
		return unenforceable(policy.CPUs,
			"without a cgroup that has the cpu controller; use a whole number, or run in a systemd user session")
	}
	return nil
}

// Mechanism says how the limit with one key is enforced.
type Mechanism struct{ Key, How string }

// Mechanisms says how each limit is enforced here, or would be.
func Mechanisms(c *config.Config, b backend.Backend) []Mechanism {
	site := siteFor(c, b)
	inWalls := func(how string) string {
		if b.Name() == policy.None {
			return "not available"
		}
		return how
	}
	cgroupOr := func(controller, how string) string {
		if site.Has(controller) {
			return site.Kind
		}
		return inWalls(how)
	}
	pids := "rlimit (RLIMIT_NPROC)"
	if os.Geteuid() == 0 {
		pids = "watchdog in init" // the kernel does not apply that rlimit to root
	}
	return []Mechanism{
		{Key: policy.Memory.String(), How: cgroupOr(cgroup.Memory, "watchdog in init")},
		{Key: policy.CPUs.String(), How: cgroupOr(cgroup.CPU, "CPU affinity, in whole cores")},
		{Key: policy.Pids.String(), How: cgroupOr(cgroup.Pids, pids)},
		{Key: policy.NoFile.String(), How: "rlimit (RLIMIT_NOFILE)"},
		{Key: policy.TmpSize.String(), How: inWalls("the size of the tmpfs")},
		{Key: policy.Timeout.String(), How: "watchdog in init"},
	}
}
